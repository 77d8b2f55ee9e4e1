-- Ids are never reused: the index and the searchers' caches may still hold old ones.

CREATE TABLE notes (name TEXT PRIMARY KEY, value) WITHOUT ROWID;

CREATE TABLE sources (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    url TEXT NOT NULL UNIQUE,
    settings BLOB NOT NULL,
    origin TEXT NOT NULL,
    root INTEGER,
    state TEXT NOT NULL,
    is_behind INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE descriptors (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    lists BLOB NOT NULL UNIQUE,
    advice TEXT
);

CREATE TABLE folders (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source INTEGER NOT NULL,
    parent INTEGER,
    name BLOB NOT NULL,
    descriptor INTEGER NOT NULL,
    key TEXT,
    problem TEXT,
    opened_after INTEGER NOT NULL DEFAULT 0,
    expires REAL,
    is_offline INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX folders_by_parent ON folders (parent);
CREATE INDEX detached_folders ON folders (expires) WHERE expires IS NOT NULL;

-- Lets a searcher patch its copy of the tree.
CREATE TABLE folder_log (number INTEGER PRIMARY KEY AUTOINCREMENT, folder INTEGER NOT NULL);

CREATE TABLE cells (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    folder INTEGER NOT NULL,
    descriptor INTEGER NOT NULL,
    UNIQUE (folder, descriptor)
);

CREATE TABLE documents (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    folder INTEGER NOT NULL,
    name BLOB NOT NULL,
    cell INTEGER NOT NULL,
    content INTEGER,
    size INTEGER NOT NULL,
    modified REAL,
    version TEXT,
    revision TEXT,
    key TEXT,
    media_type TEXT NOT NULL,
    filter TEXT,
    policy INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    cause TEXT,
    properties BLOB,
    retired REAL
);
CREATE INDEX documents_by_place ON documents (folder, name, retired);
CREATE INDEX documents_by_content ON documents (content);
CREATE INDEX documents_by_key ON documents (key);
CREATE INDEX retired_documents ON documents (retired) WHERE retired IS NOT NULL;
CREATE INDEX troubled_documents ON documents (outcome) WHERE cause IS NOT NULL AND retired IS NULL;

CREATE TABLE contents (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    digest BLOB NOT NULL UNIQUE,
    text_size INTEGER NOT NULL,
    properties BLOB NOT NULL,
    failure TEXT
);

-- A block's id is its content's, shifted left, plus its number.
CREATE TABLE blocks (id INTEGER PRIMARY KEY, text BLOB NOT NULL);

-- What the index has yet to learn. A row goes once the index has committed it.
CREATE TABLE journal (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    lane INTEGER NOT NULL,
    added INTEGER,
    touched INTEGER,
    weight INTEGER NOT NULL
);
CREATE INDEX journal_by_lane ON journal (lane);
CREATE INDEX journal_additions ON journal (added) WHERE added IS NOT NULL;
CREATE INDEX journal_touches ON journal (number) WHERE touched IS NOT NULL;

-- One row for each path of a pushed source. A path may be a document and a folder at once, and it
-- keeps its versions after it is deleted. The root has parent 0.
CREATE TABLE pushed (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source INTEGER NOT NULL,
    parent INTEGER NOT NULL,
    name TEXT NOT NULL,
    is_document INTEGER NOT NULL,
    stamp INTEGER NOT NULL,
    state BLOB NOT NULL,
    resend INTEGER NOT NULL,
    UNIQUE (source, parent, name)
);
CREATE TABLE pushed_bytes (id INTEGER PRIMARY KEY, bytes BLOB NOT NULL);

CREATE TABLE feeds (source INTEGER PRIMARY KEY, state BLOB NOT NULL);

CREATE TABLE seen_events (
    number INTEGER PRIMARY KEY,
    source INTEGER NOT NULL,
    digest BLOB NOT NULL,
    UNIQUE (source, digest)
);

CREATE TABLE dead_letters (
    number INTEGER PRIMARY KEY,
    source INTEGER NOT NULL,
    received REAL NOT NULL,
    path TEXT,
    cause TEXT NOT NULL,
    payload BLOB NOT NULL
);
CREATE INDEX dead_letters_by_source ON dead_letters (source);

-- Until a source has been crawled to the end under its rules, only what changed `since` is news.
CREATE TABLE baselines (
    source INTEGER PRIMARY KEY,
    since REAL NOT NULL,
    crawled_rules TEXT
);

-- What each plug-in has yet to see. A stamp is when the document was gathered, in microseconds.
CREATE TABLE plugin_queue (
    plugin TEXT NOT NULL,
    stamp INTEGER NOT NULL,
    document INTEGER NOT NULL,
    is_news INTEGER NOT NULL,
    PRIMARY KEY (plugin, stamp),
    UNIQUE (document, plugin)
) WITHOUT ROWID;

CREATE TABLE alerts (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL,
    owner TEXT NOT NULL,
    created INTEGER NOT NULL,
    definition BLOB NOT NULL
);
CREATE INDEX alerts_by_owner ON alerts (owner);
CREATE INDEX alerts_by_id ON alerts (id, created);

CREATE TABLE alert_channels (
    alert INTEGER NOT NULL,
    channel TEXT NOT NULL,
    PRIMARY KEY (alert, channel)
) WITHOUT ROWID;

-- A match is known by its alert and stamp. It has a row for each id that its document has had.
CREATE TABLE matches (
    document INTEGER NOT NULL,
    alert INTEGER NOT NULL,
    stamp INTEGER NOT NULL,
    PRIMARY KEY (document, alert)
) WITHOUT ROWID;
CREATE INDEX matches_by_alert ON matches (alert, stamp);

-- The matches that have yet to be sent. `due` is NULL until the channel has chosen a time.
CREATE TABLE outbox (
    alert INTEGER NOT NULL,
    stamp INTEGER NOT NULL,
    channel TEXT NOT NULL,
    due REAL,
    PRIMARY KEY (alert, stamp, channel)
) WITHOUT ROWID;
CREATE INDEX outbox_by_channel ON outbox (channel, due);

CREATE TRIGGER document_deleted AFTER DELETE ON documents BEGIN
    DELETE FROM plugin_queue WHERE document = old.id;
    DELETE FROM matches WHERE document = old.id;
END;

CREATE TRIGGER match_deleted AFTER DELETE ON matches
WHEN NOT EXISTS (SELECT 1 FROM matches WHERE alert = old.alert AND stamp = old.stamp) BEGIN
    DELETE FROM outbox WHERE alert = old.alert AND stamp = old.stamp;
END;
