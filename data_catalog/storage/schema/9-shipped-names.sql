-- `swift` ships now, and would hide a user's model of that name.
UPDATE store.models SET name = 'swift-' || left(hash, 8) WHERE name = 'swift';
UPDATE store.runs SET model = 'swift-' || left(model_hash, 8) WHERE model = 'swift' AND model_hash IS NOT NULL;
