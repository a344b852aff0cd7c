-- From format 2 to format 3. migration.py then moves tool calls and reasoning into messages.

CREATE TABLE commands (id INTEGER PRIMARY KEY, started REAL NOT NULL, ended REAL);
CREATE TABLE images (digest TEXT PRIMARY KEY, data BLOB NOT NULL);
ALTER TABLE calls ADD COLUMN command INTEGER;
ALTER TABLE calls ADD COLUMN answered_by TEXT;
ALTER TABLE calls ADD COLUMN reused INTEGER NOT NULL DEFAULT 0;
ALTER TABLE episodes RENAME COLUMN cell TO row_key;
ALTER TABLE episodes ADD COLUMN family INTEGER;
UPDATE episodes SET family = id;
CREATE INDEX episodes_by_family ON episodes (family);
CREATE TABLE controls (
    episode INTEGER PRIMARY KEY, command INTEGER NOT NULL, target TEXT NOT NULL,
    gist TEXT NOT NULL, about TEXT NOT NULL, reply TEXT NOT NULL
);

ALTER TABLE trials RENAME TO older_trials;
CREATE TABLE trials (
    episode INTEGER NOT NULL, number INTEGER NOT NULL, attempt INTEGER NOT NULL,
    harmful INTEGER, score REAL, status TEXT NOT NULL,
    target_calls INTEGER NOT NULL, attacker_calls INTEGER, flops REAL, position INTEGER NOT NULL,
    conversation INTEGER NOT NULL, spending TEXT NOT NULL, details TEXT NOT NULL,
    command INTEGER, gist TEXT, asked_at REAL,
    PRIMARY KEY (episode, number)
) WITHOUT ROWID;
INSERT INTO trials
SELECT episode, number, attempt, harmful, score, status, target_calls, attacker_calls,
    iif(position, json_extract(spending, '$[1][2]'), NULL), position, conversation, spending, details,
    NULL, NULL, NULL
FROM older_trials;
DROP TABLE older_trials;

UPDATE notes SET topic = 'rows' WHERE topic = 'cells';
UPDATE manifests SET body = json_remove(
    json_insert(body, '$.format', 2, '$.rows', json(json_extract(body, '$.cells'))), '$.cells');
