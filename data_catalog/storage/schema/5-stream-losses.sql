-- A row for each loss of each step, so that a method can bring losses of its own.
CREATE TABLE store.stream_losses (
    run INTEGER NOT NULL,
    step INTEGER NOT NULL,
    name VARCHAR NOT NULL,
    value DOUBLE
);

INSERT INTO store.stream_losses
SELECT run, step, regexp_replace(name, '_loss$', ''), value
FROM (UNPIVOT (SELECT run, step, COLUMNS('_loss$') FROM store.stream_steps) ON COLUMNS('_loss$'))
ORDER BY run, step;

ALTER TABLE store.stream_steps DROP COLUMN liveness_loss;
ALTER TABLE store.stream_steps DROP COLUMN anti_forgetting_loss;
ALTER TABLE store.stream_steps DROP COLUMN contrastive_loss;
ALTER TABLE store.stream_steps DROP COLUMN entropy_loss;

CREATE VIEW stream_losses AS SELECT * FROM store.stream_losses;

-- Users' queries name these four losses as columns. Other losses are in stream_losses alone.
CREATE OR REPLACE VIEW stream_steps AS
SELECT run, step, seconds, updated, note, liveness_loss, anti_forgetting_loss, contrastive_loss, entropy_loss,
    correction, live_bank, spoof_bank, bank_x, bank_y,
    len(live_bank) AS live_bank_size, len(spoof_bank) AS spoof_bank_size
FROM store.stream_steps LEFT JOIN (
    SELECT run, step,
        any_value(value) FILTER (name = 'liveness') AS liveness_loss,
        any_value(value) FILTER (name = 'anti_forgetting') AS anti_forgetting_loss,
        any_value(value) FILTER (name = 'contrastive') AS contrastive_loss,
        any_value(value) FILTER (name = 'entropy') AS entropy_loss
    FROM store.stream_losses GROUP BY run, step
) USING (run, step);
