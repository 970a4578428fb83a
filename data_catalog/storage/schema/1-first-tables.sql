CREATE SCHEMA store;

CREATE TABLE store.format AS SELECT 1 AS version;

CREATE TABLE store.datasets (
    id VARCHAR NOT NULL,
    name VARCHAR NOT NULL,
    source VARCHAR NOT NULL,
    layout VARCHAR NOT NULL,
    margin DOUBLE NOT NULL,
    frames INTEGER NOT NULL,
    simulated BOOLEAN NOT NULL,
    options VARCHAR NOT NULL, -- the import's, as JSON
    complete BOOLEAN NOT NULL, -- false until its import has finished
    created TIMESTAMP NOT NULL
);

CREATE SEQUENCE store.sample_ids;

-- One row per photo, per sampled frame of a video, or per file without a usable face.
CREATE TABLE store.samples (
    id BIGINT NOT NULL DEFAULT nextval('store.sample_ids'),
    dataset_id VARCHAR NOT NULL,
    path VARCHAR NOT NULL,
    frame INTEGER,
    array_row INTEGER, -- which picture, in a file that holds an array of them
    label VARCHAR CHECK (label IN ('live', 'spoof')),
    attack VARCHAR,
    subject VARCHAR,
    split VARCHAR,
    domain VARCHAR NOT NULL,
    video VARCHAR,
    status VARCHAR NOT NULL CHECK (status IN ('ok', 'no_face', 'error')),
    error VARCHAR,
    content_hash VARCHAR,
    crop VARCHAR,
    box_x INTEGER,
    box_y INTEGER,
    box_width INTEGER,
    box_height INTEGER,
    turn SMALLINT DEFAULT 0, -- degrees anticlockwise that the frame was turned before the box was found
    cropped BOOLEAN DEFAULT false -- the picture came as a face crop, and the box is all of it
);

-- Files that the last import met and that are no samples of the dataset.
CREATE TABLE store.passed_over (
    dataset_id VARCHAR NOT NULL,
    path VARCHAR NOT NULL,
    reason VARCHAR NOT NULL
);

CREATE VIEW samples AS
SELECT d.name AS dataset, s.*, d.simulated FROM store.samples s JOIN store.datasets d ON d.id = s.dataset_id;

CREATE TABLE store.models (
    name VARCHAR NOT NULL,
    hash VARCHAR NOT NULL,
    arch VARCHAR NOT NULL,
    backbone VARCHAR NOT NULL,
    threshold DOUBLE NOT NULL,
    created TIMESTAMP NOT NULL
);

CREATE VIEW models AS SELECT * FROM store.models;

CREATE SEQUENCE store.run_ids;

CREATE TABLE store.runs (
    id INTEGER NOT NULL,
    kind VARCHAR NOT NULL,
    status VARCHAR NOT NULL CHECK (status IN ('running', 'finished', 'failed', 'cancelled', 'interrupted')),
    model VARCHAR,
    model_hash VARCHAR,
    datasets VARCHAR[] NOT NULL,
    dataset_ids VARCHAR[] NOT NULL,
    settings JSON NOT NULL,
    versions JSON NOT NULL,
    metrics JSON,
    error VARCHAR,
    started TIMESTAMP NOT NULL,
    ended TIMESTAMP
);

-- A prediction repeats its sample's labels, so that deleting a dataset changes no past result.
CREATE TABLE store.predictions (
    run INTEGER NOT NULL,
    position INTEGER NOT NULL,
    sample BIGINT,
    dataset VARCHAR,
    path VARCHAR,
    frame INTEGER,
    label VARCHAR,
    attack VARCHAR,
    subject VARCHAR,
    domain VARCHAR,
    video VARCHAR,
    status VARCHAR NOT NULL,
    p_live DOUBLE,
    threshold DOUBLE NOT NULL
);

CREATE TABLE store.training_steps (
    run INTEGER NOT NULL,
    step INTEGER NOT NULL,
    name VARCHAR NOT NULL,
    value DOUBLE
);

CREATE VIEW runs AS
SELECT
    id, kind, status, model, datasets,
    settings ->> 'method' AS method,
    (settings ->> 'seed')::BIGINT AS seed,
    (metrics ->> 'samples')::INTEGER AS samples,
    (metrics ->> 'hter')::DOUBLE AS hter,
    (metrics ->> 'auc')::DOUBLE AS auc,
    started, ended, error, model_hash, dataset_ids, settings, metrics, versions
FROM store.runs;

CREATE VIEW predictions AS
SELECT *, CASE WHEN p_live >= threshold THEN 'live' WHEN p_live < threshold THEN 'spoof' END AS verdict,
    verdict = label AS correct
FROM store.predictions;

CREATE VIEW training_steps AS SELECT * FROM store.training_steps;

-- How a child process reports to the page, and how the page stops it.
CREATE TABLE store.jobs (
    id VARCHAR NOT NULL,
    stage VARCHAR NOT NULL,
    done BIGINT NOT NULL,
    total BIGINT NOT NULL,
    cancelled BOOLEAN NOT NULL
);

CREATE TABLE store.stream_steps (
    run INTEGER NOT NULL,
    step INTEGER NOT NULL,
    seconds DOUBLE NOT NULL,
    updated BOOLEAN NOT NULL,
    note VARCHAR,
    liveness_loss DOUBLE,
    anti_forgetting_loss DOUBLE,
    contrastive_loss DOUBLE,
    entropy_loss DOUBLE,
    correction DOUBLE,
    -- The bank after the step, as positions in the stream, oldest first, and where its features lie in the projection.
    live_bank INTEGER[] NOT NULL,
    spoof_bank INTEGER[] NOT NULL,
    bank_x FLOAT[] NOT NULL,
    bank_y FLOAT[] NOT NULL
);

-- What adaptation made of each face, beside its row in predictions.
CREATE TABLE store.stream_faces (
    run INTEGER NOT NULL,
    position INTEGER NOT NULL,
    step INTEGER NOT NULL,
    p_live_unadapted DOUBLE NOT NULL,
    confidence DOUBLE,
    pseudo_label VARCHAR,
    similarity_live DOUBLE,
    similarity_spoof DOUBLE,
    admitted BOOLEAN,
    reason VARCHAR,
    neighbours INTEGER[],
    x FLOAT,
    y FLOAT
);

CREATE VIEW stream_steps AS
SELECT *, len(live_bank) AS live_bank_size, len(spoof_bank) AS spoof_bank_size FROM store.stream_steps;

CREATE VIEW stream_faces AS SELECT * FROM predictions JOIN store.stream_faces USING (run, position);
