"""The store's format. Migration n takes it from version n - 1 to n: append, never edit."""

MIGRATIONS: tuple[str, ...] = (
    """
    CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL);

    CREATE TABLE tasks (
        position INTEGER PRIMARY KEY,
        key TEXT NOT NULL UNIQUE,
        id TEXT NOT NULL,
        instruction TEXT NOT NULL,
        text_digest TEXT NOT NULL,
        pending INTEGER NOT NULL DEFAULT 0,
        error TEXT
    );
    CREATE INDEX tasks_by_text ON tasks (text_digest);

    CREATE TABLE trajectories (
        position INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        task TEXT NOT NULL REFERENCES tasks (key),
        trial INTEGER NOT NULL,
        success INTEGER,
        record TEXT NOT NULL
    );
    CREATE INDEX trajectories_by_task ON trajectories (task, success, trial);

    CREATE TABLE vectors (
        position INTEGER PRIMARY KEY AUTOINCREMENT,
        task TEXT NOT NULL UNIQUE REFERENCES tasks (key),
        vector BLOB NOT NULL
    );

    CREATE TABLE revisions (number INTEGER PRIMARY KEY, record TEXT NOT NULL);

    CREATE TABLE batches (
        position INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        done INTEGER NOT NULL DEFAULT 0,
        record TEXT NOT NULL
    );
    CREATE TABLE batch_members (
        trajectory TEXT NOT NULL,
        kind TEXT NOT NULL,
        batch TEXT NOT NULL REFERENCES batches (id),
        PRIMARY KEY (trajectory, kind, batch)
    ) WITHOUT ROWID;

    CREATE TABLE runs (
        id INTEGER PRIMARY KEY,
        command TEXT NOT NULL,
        fingerprint TEXT NOT NULL,
        started TEXT NOT NULL,
        complete INTEGER NOT NULL DEFAULT 0,
        report TEXT
    );
    CREATE TABLE rollouts (
        run INTEGER NOT NULL REFERENCES runs (id),
        key TEXT NOT NULL,
        arm TEXT NOT NULL,
        record TEXT NOT NULL,
        PRIMARY KEY (run, key)
    );

    CREATE TABLE journal (
        key TEXT NOT NULL,
        place TEXT NOT NULL,
        author TEXT NOT NULL,
        calls INTEGER NOT NULL,
        prompt_tokens INTEGER NOT NULL,
        completion_tokens INTEGER NOT NULL,
        cached_tokens INTEGER NOT NULL,
        cost REAL,
        result TEXT NOT NULL
    );
    CREATE INDEX journal_by_key ON journal (key)
    """,
    """
    UPDATE revisions SET record = json_set(record, '$.version', number);
    ALTER TABLE runs ADD COLUMN version INTEGER NOT NULL DEFAULT 0;
    UPDATE runs SET report = json_set(
        report, '$.tasks', (SELECT json_extract(value, '$.total') FROM json_each(report, '$.arms'))
    ) WHERE command = 'eval';

    CREATE TABLE tuning_tasks (
        wording TEXT NOT NULL,
        purpose TEXT NOT NULL,
        PRIMARY KEY (purpose, wording)
    ) WITHOUT ROWID;

    CREATE TABLE texts (position INTEGER PRIMARY KEY REFERENCES trajectories (position), text TEXT NOT NULL);
    INSERT INTO texts SELECT position, searchable(record) FROM trajectories;

    CREATE TABLE turns (
        position INTEGER PRIMARY KEY,
        asked TEXT NOT NULL,
        reply TEXT NOT NULL,
        caller TEXT NOT NULL,
        trajectory TEXT NOT NULL REFERENCES trajectories (id),
        version INTEGER NOT NULL,
        open INTEGER NOT NULL DEFAULT 1
    );
    CREATE INDEX turns_by_request ON turns (asked);
    CREATE INDEX turns_by_trajectory ON turns (trajectory)
    """,
    # Attempts gain a reward and drafts too, which a reader of format 2 would refuse.
    """
    CREATE TABLE skills (
        name TEXT NOT NULL,
        version INTEGER NOT NULL,
        record TEXT NOT NULL,
        PRIMARY KEY (name, version)
    );
    CREATE TABLE skill_vectors (key TEXT PRIMARY KEY, vector BLOB NOT NULL);

    CREATE TABLE unembedded (task TEXT PRIMARY KEY) WITHOUT ROWID;
    INSERT INTO unembedded SELECT DISTINCT task FROM trajectories
    WHERE success AND task NOT IN (SELECT task FROM vectors)
    """,
    # Operations gain their evidence too, and tasks several answers, which a reader of format 3 would refuse.
    """
    CREATE TABLE words (word TEXT NOT NULL, task INTEGER NOT NULL, PRIMARY KEY (word, task)) WITHOUT ROWID;
    INSERT OR IGNORE INTO words SELECT value, tasks.position
    FROM vectors JOIN tasks ON tasks.key = vectors.task, json_each(words(instruction));

    ALTER TABLE trajectories ADD COLUMN grader TEXT;
    INSERT INTO meta SELECT 'last_run_without_states', id FROM runs ORDER BY id DESC LIMIT 1
    """,
    # Steps gain their kind too, attempts a system prompt, tools and a state, and the list's log its flags.
    """
    ALTER TABLE tasks ADD COLUMN conversation INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX conversations_by_id ON tasks (id) WHERE conversation;
    ALTER TABLE trajectories ADD COLUMN retired TEXT;
    CREATE INDEX trajectories_by_trial ON trajectories (task, trial);
    REPLACE INTO texts SELECT position, searchable(record) FROM trajectories;
    CREATE TABLE shared_texts (id TEXT PRIMARY KEY, text TEXT NOT NULL);
    CREATE TABLE deleted (id TEXT PRIMARY KEY) WITHOUT ROWID;

    ALTER TABLE turns ADD COLUMN calls TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE runs ADD COLUMN origin TEXT;
    ALTER TABLE rollouts ADD COLUMN guidance TEXT
    """,
    # Trajectories gain their origin and their earlier verdicts too, which a reader of format 5 would refuse.
    """
    CREATE TABLE withdrawn (mark TEXT NOT NULL, trajectory TEXT NOT NULL, PRIMARY KEY (mark, trajectory)) WITHOUT ROWID;
    INSERT INTO withdrawn SELECT id, id FROM deleted;
    DROP TABLE deleted;
    INSERT OR IGNORE INTO withdrawn SELECT value, trajectories.id
    FROM trajectories, json_each(task_marks(record)) WHERE retired = 'excluded';

    ALTER TABLE tasks ADD COLUMN wording TEXT;
    UPDATE tasks SET wording = wording(instruction);
    CREATE INDEX tasks_by_wording ON tasks (wording);
    ALTER TABLE trajectories ADD COLUMN created REAL;
    ALTER TABLE trajectories ADD COLUMN answer TEXT;
    ALTER TABLE trajectories ADD COLUMN unapproved INTEGER NOT NULL DEFAULT 0;
    UPDATE trajectories SET
        created = julianday(json_extract(record, '$.created')),
        answer = answer_mark(json_extract(record, '$.attempt.answer')),
        unapproved = id IN (SELECT trajectory FROM turns);
    CREATE INDEX trajectories_unapproved ON trajectories (success) WHERE unapproved;
    CREATE INDEX trajectories_excluded ON trajectories (retired) WHERE retired = 'excluded';
    CREATE INDEX trajectories_by_result ON trajectories (coalesce(success, 2));
    REPLACE INTO texts SELECT position, searchable(record) FROM trajectories
    WHERE position IN (SELECT position FROM texts WHERE instr(text, char(0)));
    CREATE TABLE sketches (position INTEGER PRIMARY KEY REFERENCES texts ON DELETE CASCADE, bits BLOB NOT NULL);
    INSERT INTO sketches SELECT position, sketch(text) FROM texts;
    UPDATE trajectories SET record = json_set(record, '$.unapproved', json('true')) WHERE unapproved;
    UPDATE trajectories SET record = json_set(record, '$.decided', json_extract(record, '$.created'))
    WHERE grader = '' AND success IS NOT NULL AND json_extract(record, '$.verdict.judge') IS NULL AND (
        unapproved OR json_extract(record, '$.usage.calls')
        OR (NOT success AND json_extract(record, '$.verdict.feedback') != '')
    );
    UPDATE trajectories SET record = json_set(record, '$.recorded', json('true'))
    WHERE coalesce(grader, '') = '' AND NOT json_extract(record, '$.usage.calls');
    UPDATE trajectories SET retired = 'excluded', record = json_set(record, '$.retired', 'excluded')
    WHERE retired IS NULL AND task IN (
        SELECT key FROM tasks WHERE wording IN (SELECT mark FROM withdrawn)
        UNION SELECT task FROM trajectories WHERE retired = 'excluded'
    );
    UPDATE trajectories SET grader = 'earlier' WHERE grader != '';
    DROP INDEX trajectories_by_task;
    CREATE INDEX trajectories_by_task ON trajectories (task, success, trial, position, retired, grader, id);
    DELETE FROM meta WHERE name = 'last_run_without_states';
    UPDATE meta SET value = lower(hex(randomblob(8)))
    WHERE name = 'generation' AND EXISTS (SELECT 1 FROM trajectories WHERE unapproved AND success);
    DELETE FROM vectors
    WHERE task IN (SELECT task FROM trajectories WHERE success GROUP BY task HAVING min(unapproved));
    UPDATE revisions SET record = replace(record, '"verb":"FLAG"', '"verb":"SUSPEND"') WHERE instr(record, '"FLAG"');
    UPDATE revisions SET record = json_set(record, '$.operations[0].refused', json('true'))
    WHERE json_extract(record, '$.operations[0].rejected') = 'a person rejected it';
    UPDATE revisions SET record = replace(record, old, old || ',"repeats":true')
    FROM (SELECT '"rejected":"the list already says this"' AS old) WHERE instr(record, old);

    UPDATE skills SET record = json_set(record, '$.provisional', json('true'))
    WHERE json_extract(record, '$.note') LIKE '%It was chosen while errors left some tasks pending.';

    CREATE TABLE insertions (id TEXT PRIMARY KEY, record TEXT NOT NULL);
    ALTER TABLE turns RENAME TO recorded_turns;
    CREATE TABLE turns (
        position INTEGER PRIMARY KEY,
        asked TEXT NOT NULL,
        caller TEXT NOT NULL,
        parent INTEGER,
        trajectory TEXT NOT NULL,
        version INTEGER NOT NULL,
        insertions TEXT,
        reply TEXT NOT NULL DEFAULT '',
        seal TEXT NOT NULL DEFAULT '',
        calls TEXT NOT NULL DEFAULT '[]',
        events INTEGER,
        open INTEGER NOT NULL DEFAULT 0,
        failed INTEGER
    );
    INSERT INTO turns (position, asked, caller, trajectory, version, reply, calls, open)
    SELECT position, asked, caller, trajectory, version, reply, calls, open FROM recorded_turns;
    DROP TABLE recorded_turns;
    CREATE INDEX turns_by_request ON turns (asked);
    CREATE INDEX turns_by_parent ON turns (parent);
    CREATE INDEX turns_by_trajectory ON turns (trajectory);

    UPDATE revisions SET record = json_set(record, '$.tested', json('true'))
    WHERE json_extract(record, '$.note') GLOB 'Verified learner*';
    INSERT INTO meta SELECT 'learner', 'verified' FROM runs WHERE command = 'verify' LIMIT 1;

    INSERT OR IGNORE INTO words SELECT word.value, said.position FROM (
        SELECT tasks.position, instruction AS text FROM vectors JOIN tasks ON tasks.key = vectors.task
        UNION ALL
        SELECT tasks.position, json_extract(step.value, '$.observation')
        FROM vectors JOIN tasks ON tasks.key = vectors.task JOIN trajectories ON trajectories.task = tasks.key,
        json_each(record, '$.attempt.steps') AS step
        WHERE success = 1 AND instr(record, '"kind":"chat"') AND json_extract(step.value, '$.kind') = 'chat'
    ) AS said, json_each(words(coalesce(said.text, ''))) AS word WHERE word.value GLOB '[#~]*'
    """,
)
