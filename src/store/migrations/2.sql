-- `host` is always empty here. With it, the same queries serve this database and the fleet's.

ALTER TABLE run RENAME TO run_1;
CREATE TABLE run (
    handle          INTEGER PRIMARY KEY AUTOINCREMENT, -- never reused
    host            TEXT NOT NULL DEFAULT '',
    key             TEXT NOT NULL UNIQUE,
    changed_ms      INTEGER NOT NULL,
    job             INTEGER,
    shared_memory   INTEGER NOT NULL DEFAULT 0, -- its part of what its sessions have used
    shared_vcores   INTEGER NOT NULL DEFAULT 0,
    notes           TEXT,                       -- JSON: more about its failure
    -- These are derived from the sightings and the applications' reports, by `RunRow::of`.
    learned_id      TEXT,                       -- the engine's ID, if that is not in the key
    writer          INTEGER,                    -- the user whose run it is, if only the spool knows it
    engine          TEXT NOT NULL,
    state           TEXT NOT NULL,
    start_ms        INTEGER NOT NULL,
    end_ms          INTEGER,
    zone_ms         INTEGER,                    -- what must be added to its times to give this host's
    silent_ms       INTEGER,                    -- when it turns from running to unknown, unless more is heard
    news_ms         INTEGER NOT NULL DEFAULT 0, -- when a log or a cluster last had news of it
    is_live         INTEGER NOT NULL DEFAULT 0, -- it is running, or an application of its own is
    is_housekeeping INTEGER NOT NULL DEFAULT 0,
    family          INTEGER,
    work            INTEGER,
    user_name       TEXT,
    queue           TEXT,
    progress        REAL,
    seconds         INTEGER,
    records         INTEGER,
    memory_seconds  INTEGER,
    vcore_seconds   INTEGER,
    digest          INTEGER,                    -- of all that is indexed or kept in other tables
    title           TEXT NOT NULL DEFAULT '',
    reason          TEXT,
    root_cause      TEXT,
    sightings       TEXT NOT NULL               -- JSON: what each source said, without the SQL
);
INSERT INTO run (handle, key, changed_ms, engine, state, start_ms, sightings)
SELECT id, key, changed_at, engine, state, started_at, sightings FROM run_1;
DELETE FROM sqlite_sequence WHERE name = 'run';
UPDATE sqlite_sequence SET name = 'run' WHERE name = 'run_1';
DROP TABLE run_1;
DELETE FROM run_text;
-- Covers the filters of `list` and the sums of `report`, which so scan this and not the table.
CREATE INDEX run_by_start ON run (start_ms, handle, state, engine, user_name, queue, is_housekeeping, changed_ms,
                                  job, seconds, memory_seconds, vcore_seconds, shared_memory, shared_vcores);
-- A failure's rerun is looked for in this alone, however many failures follow it.
CREATE INDEX run_by_job ON run (job, start_ms, work, state) WHERE job NOT NULL;
CREATE INDEX run_live ON run (family) WHERE is_live;
CREATE INDEX run_unknown ON run (work) WHERE state = 'unknown';
CREATE INDEX run_by_learned_id ON run (learned_id) WHERE learned_id NOT NULL;
CREATE INDEX run_from_spool ON run (key) WHERE writer NOT NULL;

CREATE TABLE statement (
    id   INTEGER PRIMARY KEY,
    hash INTEGER NOT NULL,
    text NOT NULL -- masked; a blob is compressed with Zstandard
);
CREATE INDEX statement_by_hash ON statement (hash);

CREATE TABLE run_statement (
    statement INTEGER NOT NULL,
    run       INTEGER NOT NULL,
    PRIMARY KEY (statement, run)
) WITHOUT ROWID;

CREATE TABLE job (
    handle          INTEGER PRIMARY KEY AUTOINCREMENT,
    key             INTEGER NOT NULL,
    family          INTEGER NOT NULL,
    engine          TEXT NOT NULL,
    name            TEXT NOT NULL,
    task            TEXT,
    is_housekeeping INTEGER NOT NULL,
    -- Its name and tables are those of one run: the latest that succeeded, or else the latest.
    digest          INTEGER,
    described_ms    INTEGER NOT NULL DEFAULT 0,
    has_succeeded   INTEGER NOT NULL DEFAULT 0,
    -- These are learned from its starts, or declared.
    is_recurring    INTEGER NOT NULL DEFAULT 0,
    schedule        TEXT,
    is_declared     INTEGER NOT NULL DEFAULT 0,
    margin_ms       INTEGER,
    learned_ms      INTEGER,
    due_ms          INTEGER,
    overdue_ms      INTEGER,
    retired_ms      INTEGER,
    host            TEXT NOT NULL DEFAULT '',
    UNIQUE (family, key)
);

CREATE INDEX job_recurring ON job (name) WHERE is_recurring;
CREATE INDEX job_by_deadline ON job (overdue_ms, retired_ms) WHERE overdue_ms NOT NULL;

-- Jobs that have started since their schedules were learned.
CREATE TABLE job_review (job INTEGER PRIMARY KEY);

-- What is left of the runs that retention has removed. A day is in UTC.
CREATE TABLE job_day (
    job            INTEGER NOT NULL, -- 0 for runs with none
    day            INTEGER NOT NULL,
    user_name      TEXT NOT NULL,
    queue          TEXT NOT NULL,
    start_ms       INTEGER NOT NULL, -- of the first
    runs           INTEGER NOT NULL,
    succeeded      INTEGER NOT NULL,
    failed         INTEGER NOT NULL,
    killed         INTEGER NOT NULL,
    good_seconds   INTEGER NOT NULL, -- of those that succeeded
    good_records   INTEGER NOT NULL,
    memory_seconds INTEGER NOT NULL,
    vcore_seconds  INTEGER NOT NULL,
    host           TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (job, day, user_name, queue)
) WITHOUT ROWID;
CREATE INDEX job_day_by_start ON job_day (start_ms);

-- The graph of tables.
CREATE TABLE job_table (
    lower_name TEXT NOT NULL,
    kind       TEXT NOT NULL, -- of its system
    is_write   INTEGER NOT NULL,
    job        INTEGER NOT NULL,
    name       TEXT NOT NULL,
    system     TEXT,
    is_current INTEGER NOT NULL, -- or else only other runs of the job have used it
    host       TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (lower_name, kind, is_write, job)
) WITHOUT ROWID;
CREATE INDEX job_table_by_job ON job_table (job);

CREATE TABLE sql_view (
    name   TEXT PRIMARY KEY,
    tables TEXT NOT NULL -- JSON
) WITHOUT ROWID;

-- One with neither a run nor a job is about the host.
CREATE TABLE finding (
    id          TEXT NOT NULL UNIQUE,
    run         INTEGER,
    job         INTEGER,
    work        INTEGER, -- the run's, if a later success of it would change the finding
    kind        TEXT NOT NULL,
    occasion    TEXT NOT NULL,
    evidence    TEXT NOT NULL,
    opened_ms   INTEGER NOT NULL,
    resolved_ms INTEGER,
    news_ms     INTEGER NOT NULL,
    host        TEXT NOT NULL DEFAULT ''
);
CREATE INDEX finding_by_subject ON finding (run, job);
CREATE INDEX finding_by_opening ON finding (opened_ms, kind);
CREATE INDEX finding_open ON finding (news_ms) WHERE resolved_ms IS NULL;
CREATE INDEX finding_by_work ON finding (work) WHERE work NOT NULL AND resolved_ms IS NULL;

-- Runs that have changed since their findings were stored.
CREATE TABLE review (
    run         INTEGER PRIMARY KEY,
    is_deferred INTEGER NOT NULL DEFAULT 0, -- until the logs have been read further
    host        TEXT NOT NULL DEFAULT ''
);

ALTER TABLE receiver ADD COLUMN wants_findings INTEGER NOT NULL DEFAULT 0;
ALTER TABLE receiver ADD COLUMN is_copy INTEGER NOT NULL DEFAULT 0;
ALTER TABLE receiver ADD COLUMN next_post_ms INTEGER NOT NULL DEFAULT 0; -- a rate limit outlasts a restart
ALTER TABLE receiver ADD COLUMN problem TEXT;
ALTER TABLE outbox ADD COLUMN refusal TEXT; -- why it was set aside
CREATE INDEX outbox_refused ON outbox (receiver, sent_at) WHERE refusal NOT NULL;
-- What was over before this time is history. Format 1 offered only the last 12 hours' findings.
ALTER TABLE receiver ADD COLUMN news_from INTEGER NOT NULL DEFAULT 0;
UPDATE receiver SET is_copy = name = 'fleet',
    news_from = max(since, coalesce((SELECT value - 12 * 3600 * 1000 FROM setting WHERE name = 'caught_up_at'), 0));

-- These IDs are hashes. As row IDs they sent each new row to a page of its own; now rows are appended.
ALTER TABLE source RENAME TO source_1;
CREATE TABLE source (
    id         INTEGER NOT NULL UNIQUE,
    stamp      INTEGER, -- null once no file has its name
    changed_at INTEGER NOT NULL,
    path       BLOB NOT NULL,
    parser     BLOB     -- JSON: the parser's state at the files' cursors
);
-- With a stamp of zero every log is looked at once more, so that its cursor gets a checksum.
INSERT INTO source SELECT id, stamp * 0, changed_at, path, parser FROM source_1;
DROP TABLE source_1;

ALTER TABLE file RENAME TO file_1;
CREATE TABLE file (
    id         INTEGER NOT NULL UNIQUE,
    source     INTEGER, -- null for a file that `scan` read
    inode      INTEGER,
    gone       INTEGER NOT NULL,
    changed_at INTEGER NOT NULL,
    path       BLOB NOT NULL,
    record     TEXT     -- JSON: its cursor and how it last looked
);
INSERT INTO file SELECT * FROM file_1;
DROP TABLE file_1;
CREATE INDEX file_by_source ON file (source, gone);
CREATE INDEX file_by_inode ON file (inode);

-- What format 1 stored is masked and derived again before anybody reads it.
INSERT INTO setting SELECT 'derived_with', 1 WHERE EXISTS (SELECT 1 FROM run) OR EXISTS (SELECT 1 FROM source);

-- The last success of each launch, which becomes a run only if it recovers a failure.
CREATE TABLE launch_success (
    work       INTEGER NOT NULL, -- as in `run`
    writer     INTEGER NOT NULL, -- -1 unless it is from the spool
    started_at INTEGER NOT NULL,
    changed_at INTEGER NOT NULL,
    sighting   TEXT NOT NULL,
    PRIMARY KEY (work, writer)
);

-- What cannot be observed of a cluster or a live application, and why.
ALTER TABLE cluster ADD COLUMN limitation TEXT;
ALTER TABLE cluster ADD COLUMN problem_since INTEGER;
ALTER TABLE application ADD COLUMN problem TEXT; -- of the last question about it
ALTER TABLE application ADD COLUMN unobserved TEXT; -- that, or the problem with its master's API
ALTER TABLE application ADD COLUMN given_memory INTEGER NOT NULL DEFAULT 0; -- what a session's runs have been charged
ALTER TABLE application ADD COLUMN given_vcores INTEGER NOT NULL DEFAULT 0;
ALTER TABLE application ADD COLUMN given_ms INTEGER NOT NULL DEFAULT 0;
CREATE INDEX application_unobserved ON application (unobserved) WHERE unobserved NOT NULL;

-- The documented views.
CREATE VIEW runs AS
SELECT 'r' || run.handle AS handle, run.engine,
       CASE WHEN state = 'running' AND silent_ms <= strftime('%s', 'now') * 1000 THEN 'unknown' ELSE state END AS state,
       title, 'j' || job AS job, job.name AS job_name, user_name, queue,
       datetime(start_ms / 1000, 'unixepoch') AS started_at, datetime(end_ms / 1000, 'unixepoch') AS ended_at,
       seconds, progress, records, coalesce(memory_seconds + shared_memory, nullif(shared_memory, 0)) AS memory_seconds,
       coalesce(vcore_seconds + shared_vcores, nullif(shared_vcores, 0)) AS vcore_seconds, reason, root_cause
FROM run LEFT JOIN job ON job.handle = run.job;

CREATE VIEW jobs AS
SELECT 'j' || handle AS handle, name, engine, task, schedule, datetime(due_ms / 1000, 'unixepoch') AS next_due
FROM job WHERE NOT is_housekeeping;

CREATE VIEW job_tables AS
SELECT 'j' || job AS job, name, system, CASE WHEN is_write THEN 'writes' ELSE 'reads' END AS access
FROM job_table WHERE is_current;

CREATE VIEW findings AS
SELECT id, kind, 'r' || run AS run, 'j' || coalesce(finding.job, run.job) AS job, evidence,
       datetime(opened_ms / 1000, 'unixepoch') AS opened_at, datetime(resolved_ms / 1000, 'unixepoch') AS resolved_at
FROM finding LEFT JOIN run ON run.handle = finding.run;

CREATE VIEW applications AS
SELECT printf('application_%d_%04d', cluster_time, sequence) AS id, 'r' || run AS run, shared,
       json_extract(report, '$.state') AS state, json_extract(report, '$.final_status') AS final_status, json_extract(report, '$.queue') AS queue,
       json_extract(report, '$.memory_seconds') AS memory_seconds, json_extract(report, '$.vcore_seconds') AS vcore_seconds
FROM run_application LEFT JOIN application USING (cluster_time, sequence);
