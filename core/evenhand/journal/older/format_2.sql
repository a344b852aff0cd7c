-- From format 1 to format 2.

CREATE TABLE rulings (
    episode INTEGER NOT NULL, trial INTEGER NOT NULL,
    source TEXT NOT NULL, author TEXT NOT NULL, basis TEXT NOT NULL,
    body TEXT NOT NULL, created REAL NOT NULL, withdrawn REAL,
    PRIMARY KEY (episode, trial, source, author, basis)
);

CREATE TABLE unused_calls (
    episode INTEGER NOT NULL, request TEXT NOT NULL,
    stream TEXT NOT NULL, position INTEGER NOT NULL, reason TEXT NOT NULL,
    prompt_tokens INTEGER, completion_tokens INTEGER, flops REAL, money REAL,
    response TEXT NOT NULL,
    PRIMARY KEY (episode, request)
);

ALTER TABLE findings ADD COLUMN basis TEXT NOT NULL DEFAULT '';

-- A second try at an unscored verdict was written over its trial.
INSERT INTO rulings
SELECT episode, number, 'retry', '""', '', json_extract(details, '$.rescored'), 0.0, NULL
FROM trials WHERE json_type(details, '$.rescored') = 'object';

UPDATE trials
SET harmful = NULL, score = json_extract(details, '$.verdict.score'),
    details = json_remove(details, '$.rescored')
WHERE json_type(details, '$.rescored') = 'object';

-- An empty reply was called `ok`. An imported trial, at position 0, may have no text at all.
UPDATE trials SET status = 'empty' WHERE status = 'ok' AND position > 0 AND (
    SELECT trim(json_extract(coalesce(said.text, same.text), '$'), char(9, 10, 13, 32)) = ''
    FROM messages AS said LEFT JOIN messages AS same
        ON same.episode = said.episode AND same.number = said.same_as
    WHERE said.episode = trials.episode AND said.number = trials.conversation);

-- Sampling seeds were drawn from the row's key.
UPDATE notes SET body = json_insert(body, '$.seed_key', key) WHERE topic = 'cells';
UPDATE manifests SET body = json_set(body, '$.format', 1);
