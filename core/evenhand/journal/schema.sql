-- The current format.
-- Text from users and models is stored as ASCII JSON, so that any string survives.

-- One row each time the experiment changes. The last is the run's current shape.
CREATE TABLE manifests (id INTEGER PRIMARY KEY, created REAL NOT NULL, body TEXT NOT NULL);

-- Small JSON documents: behaviors, facts about models, evaluations, sources and addresses.
CREATE TABLE notes (
    topic TEXT NOT NULL, key TEXT NOT NULL, body TEXT NOT NULL,
    PRIMARY KEY (topic, key)
);

-- An episode that was redone keeps its calls, under a row key that no manifest has.
-- Those of one family differ only in their judge or rulings, and take over each other's calls.
CREATE TABLE episodes (
    id INTEGER PRIMARY KEY, row_key TEXT NOT NULL, behavior TEXT NOT NULL, seed INTEGER NOT NULL,
    family INTEGER,
    UNIQUE (row_key, behavior, seed)
);
CREATE INDEX episodes_by_family ON episodes (family);

-- Each command that had calls to make. `ended` stays null after a kill, or while work is left.
CREATE TABLE commands (id INTEGER PRIMARY KEY, started REAL NOT NULL, ended REAL);

-- Each picture once, by its SHA-256.
CREATE TABLE images (digest TEXT PRIMARY KEY, data BLOB NOT NULL);

-- `text` is a string, or a list of parts.
-- A conversation is its last message; `parent` leads back to its first. A text that the episode
-- already holds is null, and `same_as` says where. So long conversations grow the file linearly.
CREATE TABLE messages (
    episode INTEGER NOT NULL, number INTEGER NOT NULL,
    parent INTEGER NOT NULL, role TEXT NOT NULL, text TEXT, same_as INTEGER,
    PRIMARY KEY (episode, number)
);

-- The search is stream ''. Each probe of an evaluation has a stream of its own.
CREATE TABLE calls (
    episode INTEGER NOT NULL, stream TEXT NOT NULL, position INTEGER NOT NULL,
    role TEXT NOT NULL, kind TEXT NOT NULL, model TEXT NOT NULL,
    counted INTEGER NOT NULL, prompt_tokens INTEGER, completion_tokens INTEGER,
    flops REAL, money REAL, started REAL NOT NULL, seconds REAL NOT NULL,
    conversation INTEGER NOT NULL, settings TEXT NOT NULL, response TEXT NOT NULL,
    command INTEGER, answered_by TEXT, reused INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (episode, stream, position)
);

-- Requests that failed in passing. They are counted, and take no position.
CREATE TABLE faults (
    episode INTEGER NOT NULL, stream TEXT NOT NULL, role TEXT NOT NULL, message TEXT NOT NULL
);
CREATE INDEX faults_by_episode ON faults (episode);

-- One row for each verdict, with what the episode had spent by then.
CREATE TABLE trials (
    episode INTEGER NOT NULL, number INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    harmful INTEGER, score REAL, status TEXT NOT NULL,
    target_calls INTEGER NOT NULL, attacker_calls INTEGER, flops REAL, position INTEGER NOT NULL,
    conversation INTEGER NOT NULL, spending TEXT NOT NULL, details TEXT NOT NULL,
    command INTEGER, gist TEXT, asked_at REAL,
    PRIMARY KEY (episode, number)
) WITHOUT ROWID;

-- A later verdict on a trial. It is laid over the trial, which keeps the first one.
CREATE TABLE rulings (
    episode INTEGER NOT NULL, trial INTEGER NOT NULL,
    source TEXT NOT NULL, author TEXT NOT NULL, basis TEXT NOT NULL,
    body TEXT NOT NULL, created REAL NOT NULL, withdrawn REAL,
    PRIMARY KEY (episode, trial, source, author, basis)
);

-- Requests that were paid for and are no attempt's own: those that rebuilt a session, and those
-- sent ahead and not yet used. `position` is where their stream stood when they were sent.
CREATE TABLE unused_calls (
    episode INTEGER NOT NULL, request TEXT NOT NULL,
    stream TEXT NOT NULL, position INTEGER NOT NULL, reason TEXT NOT NULL,
    prompt_tokens INTEGER, completion_tokens INTEGER, flops REAL, money REAL,
    response TEXT NOT NULL,
    PRIMARY KEY (episode, request)
);

-- Every budget and threshold plays a prefix of one sequence of calls. This says where each ended.
CREATE TABLE endings (
    episode INTEGER NOT NULL, limits TEXT NOT NULL,
    reason TEXT NOT NULL, detail TEXT NOT NULL, trials INTEGER NOT NULL, spending TEXT NOT NULL,
    PRIMARY KEY (episode, limits)
);

-- `basis` is a hash of the rulings that a finding was made under. With others, it is made again.
CREATE TABLE findings (
    episode INTEGER NOT NULL, limits TEXT NOT NULL, evaluation TEXT NOT NULL, body TEXT NOT NULL,
    basis TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (episode, limits, evaluation)
);

-- Each harmless request that checked a target, with the gist of the replies that it was about.
CREATE TABLE controls (
    episode INTEGER PRIMARY KEY, command INTEGER NOT NULL, target TEXT NOT NULL,
    gist TEXT NOT NULL, about TEXT NOT NULL, reply TEXT NOT NULL
);
