-- What a person told a stream after a step: a face's label or, with none, to take it out of the bank.
CREATE TABLE store.stream_answers (
    run INTEGER NOT NULL,
    turn INTEGER NOT NULL,
    step INTEGER NOT NULL,
    position INTEGER NOT NULL,
    label VARCHAR,
    asked BOOLEAN NOT NULL
);

CREATE VIEW stream_answers AS SELECT * FROM store.stream_answers;
