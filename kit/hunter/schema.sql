CREATE TABLE hunt (plan TEXT NOT NULL);

CREATE TABLE programs (
    seed INTEGER PRIMARY KEY,
    nodes INTEGER,
    seconds REAL NOT NULL,  -- The total time of hunting when it was recorded.
    skipped TEXT,
    kit_bug TEXT,
    settings TEXT NOT NULL,
    text TEXT  -- Last, so that reading the other columns skips its pages.
);
CREATE INDEX programs_with_kit_bugs ON programs (seed) WHERE kit_bug IS NOT NULL;
CREATE INDEX skipped_programs ON programs (seed) WHERE skipped IS NOT NULL;

CREATE TABLE samples (  -- The programs that are a framework's test cases.
    seed INTEGER PRIMARY KEY REFERENCES programs,
    source TEXT NOT NULL,
    operator TEXT  -- The operator that it is a sample of. It is null for a chain of operators.
);

CREATE TABLE cpu_times (
    seed INTEGER PRIMARY KEY REFERENCES programs,  -- The last of some that were recorded together.
    seconds REAL NOT NULL  -- The total CPU time of hunting by then.
);

CREATE TABLE results (
    seed INTEGER NOT NULL REFERENCES programs,
    target TEXT NOT NULL,
    options TEXT NOT NULL,
    tvm TEXT,
    verdict TEXT NOT NULL,
    stage TEXT,
    message TEXT NOT NULL,
    known TEXT,
    stepped_around INTEGER NOT NULL,
    shortcut TEXT,
    compile_ms REAL,
    max_error REAL,
    baseline_verdict TEXT  -- That of the same build on the baseline, if it was made.
);

CREATE TABLE sightings (
    id INTEGER PRIMARY KEY,
    seed INTEGER NOT NULL REFERENCES programs,
    cause TEXT NOT NULL,
    aim TEXT NOT NULL,
    verdict TEXT NOT NULL,
    stage TEXT,
    message TEXT NOT NULL,
    known TEXT,
    provenance TEXT NOT NULL DEFAULT 'new',
    program TEXT  -- If it is null, the seed's own program failed.
);
CREATE INDEX sightings_by_cause ON sightings (cause, id, seed);

CREATE TABLE triages (
    sighting INTEGER PRIMARY KEY REFERENCES sightings,
    status TEXT NOT NULL,
    cause TEXT NOT NULL,
    aim TEXT NOT NULL,
    verdict TEXT NOT NULL,
    stage TEXT,
    message TEXT NOT NULL,
    known TEXT,
    nodes INTEGER NOT NULL,
    versions TEXT NOT NULL,
    text TEXT NOT NULL,
    files TEXT NOT NULL
);
CREATE INDEX triages_by_cause ON triages (cause);

CREATE TABLE coverage (
    kind TEXT NOT NULL,
    what TEXT NOT NULL,
    within TEXT NOT NULL,
    count INTEGER NOT NULL,
    first_seed INTEGER NOT NULL,
    PRIMARY KEY (kind, what, within)
) WITHOUT ROWID;

CREATE TABLE passes (
    name TEXT PRIMARY KEY,
    ran INTEGER NOT NULL,  -- Like `changed`, it is a count of programs.
    changed INTEGER NOT NULL,
    first_seed INTEGER  -- The first program that it changed.
) WITHOUT ROWID;

CREATE TABLE slowdowns (
    seed INTEGER NOT NULL REFERENCES programs,
    activity TEXT NOT NULL,
    aim TEXT NOT NULL,
    ms REAL NOT NULL,
    baseline_ms REAL NOT NULL,
    is_confirmed INTEGER,  -- NULL until it has been timed again.
    PRIMARY KEY (seed, activity, aim)
);

CREATE TABLE runs (
    started REAL PRIMARY KEY,  -- Like `updated`, it is in seconds since 1970.
    count INTEGER,
    minutes REAL,
    host TEXT NOT NULL,
    process INTEGER NOT NULL,
    updated REAL NOT NULL,
    phase TEXT NOT NULL,
    examining INTEGER NOT NULL
);
