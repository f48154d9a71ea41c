-- Saved by Turnwise 0.2, which kept the "intents" and "labels" of imported.jsonl as unknown keys. Never regenerate it.
PRAGMA application_id = 1416983150;
PRAGMA user_version = 7;
BEGIN TRANSACTION;
CREATE TABLE account (
        folded TEXT PRIMARY KEY, name TEXT NOT NULL, role TEXT NOT NULL CHECK (role IN ('annotator', 'admin')),
        hash TEXT NOT NULL, added TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE "act" (
        id INTEGER PRIMARY KEY AUTOINCREMENT, domain TEXT NOT NULL, name TEXT NOT NULL, slot TEXT NOT NULL,
        listed INTEGER NOT NULL, batch INTEGER REFERENCES batch, retired INTEGER NOT NULL DEFAULT 0,
        UNIQUE (domain, name, slot, retired));
CREATE TABLE batch (
        id INTEGER PRIMARY KEY AUTOINCREMENT, sources TEXT NOT NULL, time TEXT NOT NULL, complete INTEGER NOT NULL);
INSERT INTO "batch" VALUES(1,'["imported.jsonl"]','2026-12-31T00:51:45Z',1);
CREATE TABLE blindscore (
        revision INTEGER PRIMARY KEY REFERENCES revision ON DELETE CASCADE, model TEXT NOT NULL, time REAL NOT NULL,
        state INTEGER NOT NULL, blank_state INTEGER NOT NULL, acts INTEGER NOT NULL, blank_acts INTEGER NOT NULL);
CREATE TABLE checked (
        dialog INTEGER PRIMARY KEY REFERENCES dialog ON DELETE CASCADE, revision INTEGER NOT NULL,
        run INTEGER NOT NULL);
CREATE TABLE "content" (dialog INTEGER PRIMARY KEY REFERENCES dialog ON DELETE CASCADE, body TEXT NOT NULL);
INSERT INTO "content" VALUES(1,'{"turns": [{"user": "A room in the north", "system": "Sure.", "extra": {"intents": ["book"]}}], "meta": null, "extra": {"labels": {"reason": "book"}}}');
INSERT INTO "content" VALUES(2,'{"turns": [{"user": "Cancel my room", "system": "Done.", "extra": {"intents": ["cancel"]}}], "meta": null, "extra": {"labels": {"reason": "cancel"}}}');
INSERT INTO "content" VALUES(3,'{"turns": [{"user": "East, please", "system": "Sure.", "extra": {"intents": ["book", "greet"]}}], "meta": null, "extra": {}}');
INSERT INTO "content" VALUES(4,'{"turns": [{"user": "Hello", "system": "Hi.", "extra": {"intents": []}}, {"user": "Bye", "system": "", "extra": {"intents": "leave"}}], "meta": null, "extra": {"note": 1.50, "labels": {}}}');
INSERT INTO "content" VALUES(5,'{"turns": [{"user": "Great", "system": "", "extra": {"intents": [{"name": "praise"}]}}, {"user": "Thanks", "system": "", "extra": {"intents": null}}], "meta": null, "extra": {"labels": {"stars": 5}}}');
INSERT INTO "content" VALUES(6,'{"turns": [["\"labels\": none", ""]], "meta": {"labels": {"reason": "book"}}, "extra": {}}');
CREATE TABLE counter (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
INSERT INTO "counter" VALUES('data',4);
INSERT INTO "counter" VALUES('ontology',1);
INSERT INTO "counter" VALUES('reshaped',0);
INSERT INTO "counter" VALUES('purges',0);
CREATE TABLE dialog (
        id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, batch INTEGER NOT NULL REFERENCES batch,
        split TEXT NOT NULL, origin TEXT NOT NULL, turns INTEGER NOT NULL, digest TEXT NOT NULL,
        head INTEGER NOT NULL, status TEXT NOT NULL, saved INTEGER NOT NULL);
INSERT INTO "dialog" VALUES(1,'corrected',1,'train','import',1,'f91357ed6c333e2a22dcba3f6699715d',2,'labeled',1);
INSERT INTO "dialog" VALUES(2,'assisted',1,'test','import',1,'d1ed5a19b775d1d43537ed9b3f93f051',3,'labeled',1);
INSERT INTO "dialog" VALUES(3,'disputed',1,'train','import',1,'55420c0f22c1ba6df675f8681fd19aaa',4,'labeled',1);
INSERT INTO "dialog" VALUES(4,'stateless',1,'train','import',2,'bc06ea9cada0bbb7da9a750749e6ec96',0,'unlabeled',0);
INSERT INTO "dialog" VALUES(5,'other shapes',1,'train','import',2,'9d131bbdca7e8a7b093d5897d4a5be86',0,'unlabeled',0);
INSERT INTO "dialog" VALUES(6,'in meta',1,'train','import',1,'a2119f0b4b61c6abdea1f091dd037562',0,'unlabeled',0);
CREATE TABLE document (
        kind TEXT NOT NULL, name TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (kind, name));
INSERT INTO "document" VALUES('team','rules','{"set": {"twice": 0.0, "blind": "off"}, "chosen": {"twice": 1.0, "blind": "test"}}');
CREATE TABLE doubt (
        dialog INTEGER PRIMARY KEY REFERENCES dialog ON DELETE CASCADE, model TEXT NOT NULL,
        doubts INTEGER NOT NULL);
CREATE TABLE flag (
        id INTEGER PRIMARY KEY AUTOINCREMENT, dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE,
        turn INTEGER, author TEXT NOT NULL, time TEXT NOT NULL, comment TEXT NOT NULL,
        resolved_by TEXT, resolved_at TEXT, answer TEXT NOT NULL DEFAULT '');
CREATE TABLE guess (
        model TEXT NOT NULL, dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE,
        before_labels INTEGER NOT NULL, body TEXT NOT NULL, PRIMARY KEY (model, dialog));
CREATE TABLE judged (
        run INTEGER NOT NULL REFERENCES run ON DELETE CASCADE,
        dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE,
        revision INTEGER NOT NULL, proposals TEXT NOT NULL, PRIMARY KEY (run, dialog));
CREATE TABLE labeler (
        author TEXT NOT NULL, dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE,
        PRIMARY KEY (dialog, author)) WITHOUT ROWID;
INSERT INTO "labeler" VALUES('ann',1);
INSERT INTO "labeler" VALUES('ann',2);
INSERT INTO "labeler" VALUES('ann',3);
INSERT INTO "labeler" VALUES('bo',3);
CREATE TABLE lease (
        dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE, annotator TEXT NOT NULL, expires REAL NOT NULL,
        PRIMARY KEY (dialog, annotator));
CREATE TABLE mention (
        slot INTEGER NOT NULL, dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE,
        PRIMARY KEY (dialog, slot)) WITHOUT ROWID;
INSERT INTO "mention" VALUES(1,1);
INSERT INTO "mention" VALUES(1,3);
CREATE TABLE pair (
        dialog INTEGER PRIMARY KEY REFERENCES dialog ON DELETE CASCADE, author TEXT, first INTEGER, second INTEGER,
        offered TEXT);
INSERT INTO "pair" VALUES(2,'ann',3,NULL,NULL);
INSERT INTO "pair" VALUES(3,'ann',4,5,NULL);
CREATE TABLE point (
        id INTEGER PRIMARY KEY AUTOINCREMENT, run INTEGER NOT NULL REFERENCES run ON DELETE CASCADE,
        name TEXT NOT NULL, value REAL NOT NULL, step INTEGER NOT NULL, labeled INTEGER NOT NULL,
        dialogs INTEGER NOT NULL, time TEXT NOT NULL);
CREATE TABLE ranking (place INTEGER PRIMARY KEY, dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE);
CREATE TABLE renaming (
        id INTEGER PRIMARY KEY AUTOINCREMENT, old TEXT NOT NULL, new TEXT NOT NULL, merged INTEGER NOT NULL,
        version INTEGER NOT NULL, author TEXT NOT NULL, time TEXT NOT NULL, undone INTEGER NOT NULL,
        replaced TEXT NOT NULL);
CREATE TABLE revision (
        id INTEGER PRIMARY KEY AUTOINCREMENT, dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE,
        parent INTEGER NOT NULL, kind TEXT NOT NULL, batch INTEGER REFERENCES batch, save_id TEXT,
        author TEXT NOT NULL, time TEXT NOT NULL, seconds REAL, blind INTEGER NOT NULL, status TEXT NOT NULL,
        labels TEXT NOT NULL, proposals TEXT);
INSERT INTO "revision" VALUES(1,1,0,'import',1,NULL,'','2026-12-31T00:51:45Z',NULL,0,'labeled','[[[[1,"south"]],null,null]]',NULL);
INSERT INTO "revision" VALUES(2,1,1,'save',NULL,NULL,'ann','2026-12-31T00:51:45Z',NULL,0,'labeled','[[[[1,"north"]],[],["ann","2026-12-31T00:51:45Z"]]]',NULL);
INSERT INTO "revision" VALUES(3,2,0,'save',NULL,NULL,'ann','2026-12-31T00:51:45Z',NULL,0,'labeled','[[[],[],["ann","2026-12-31T00:51:45Z"]]]','[{"model":"sdm-1","confidence":0.9,"state":[],"acts":[],"slot_confidence":[],"act_confidence":[]}]');
INSERT INTO "revision" VALUES(4,3,0,'save',NULL,NULL,'ann','2026-12-31T00:51:45Z',NULL,0,'labeled','[[[[1,"east"]],[],["ann","2026-12-31T00:51:45Z"]]]',NULL);
INSERT INTO "revision" VALUES(5,3,0,'second',NULL,NULL,'bo','2026-12-31T00:51:45Z',NULL,0,'labeled','[[[[1,"west"]],[],["bo","2026-12-31T00:51:45Z"]]]',NULL);
CREATE TABLE run (
        id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, state TEXT NOT NULL, message TEXT NOT NULL,
        progress REAL NOT NULL, details TEXT NOT NULL, started TEXT NOT NULL, finished TEXT);
CREATE TABLE settlement (
        revision INTEGER PRIMARY KEY REFERENCES revision ON DELETE CASCADE, author TEXT NOT NULL,
        time TEXT NOT NULL);
CREATE TABLE "slot" (
        id INTEGER PRIMARY KEY AUTOINCREMENT, domain TEXT NOT NULL, name TEXT NOT NULL, spec TEXT NOT NULL DEFAULT '{}',
        listed INTEGER NOT NULL, batch INTEGER REFERENCES batch, retired INTEGER NOT NULL DEFAULT 0,
        UNIQUE (domain, name, retired));
INSERT INTO "slot" VALUES(1,'inn','area','{}',1,NULL,0);
CREATE TABLE suspect (
        id INTEGER PRIMARY KEY AUTOINCREMENT, dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE,
        turn INTEGER NOT NULL, slot INTEGER REFERENCES slot, act INTEGER REFERENCES act, labeled TEXT NOT NULL,
        proposed TEXT NOT NULL, confidence REAL NOT NULL, confirmed_by TEXT, confirmed_at TEXT);
CREATE TABLE tally (
        batch INTEGER NOT NULL REFERENCES batch ON DELETE CASCADE, split TEXT NOT NULL, status TEXT NOT NULL,
        saved INTEGER NOT NULL, dialogs INTEGER NOT NULL, turns INTEGER NOT NULL,
        PRIMARY KEY (batch, split, status, saved));
INSERT INTO "tally" VALUES(1,'train','labeled',0,0,0);
INSERT INTO "tally" VALUES(1,'test','unlabeled',0,0,0);
INSERT INTO "tally" VALUES(1,'train','unlabeled',0,3,5);
INSERT INTO "tally" VALUES(1,'train','labeled',1,2,2);
INSERT INTO "tally" VALUES(1,'test','labeled',1,1,1);
CREATE INDEX dialog_batch ON dialog (batch);
CREATE INDEX dialog_status ON dialog (status);
CREATE INDEX dialog_status_split ON dialog (status, split);
CREATE UNIQUE INDEX revision_dialog_save ON revision (dialog, save_id);
CREATE INDEX revision_batch ON revision (batch);
CREATE INDEX revision_kind ON revision (kind);
CREATE INDEX guess_dialog ON guess (dialog);
CREATE INDEX run_kind ON run (kind);
CREATE INDEX point_run ON point (run);
CREATE TRIGGER tally_insert AFTER INSERT ON dialog BEGIN 
    INSERT INTO tally VALUES (NEW.batch, NEW.split, NEW.status, NEW.saved, 1, NEW.turns)
    ON CONFLICT (batch, split, status, saved) DO UPDATE SET dialogs = dialogs + 1, turns = turns + NEW.turns; END;
CREATE TRIGGER tally_update AFTER UPDATE ON dialog BEGIN 
    UPDATE tally SET dialogs = dialogs - 1, turns = turns - OLD.turns
    WHERE (batch, split, status, saved) = (OLD.batch, OLD.split, OLD.status, OLD.saved); 
    INSERT INTO tally VALUES (NEW.batch, NEW.split, NEW.status, NEW.saved, 1, NEW.turns)
    ON CONFLICT (batch, split, status, saved) DO UPDATE SET dialogs = dialogs + 1, turns = turns + NEW.turns; END;
CREATE TRIGGER tally_delete AFTER DELETE ON dialog BEGIN 
    UPDATE tally SET dialogs = dialogs - 1, turns = turns - OLD.turns
    WHERE (batch, split, status, saved) = (OLD.batch, OLD.split, OLD.status, OLD.saved); END;
CREATE TRIGGER revision_append_only
        BEFORE UPDATE OF dialog, parent, author, time, seconds, blind, labels, proposals ON revision
        BEGIN SELECT RAISE(ABORT, 'revisions are append-only'); END;
CREATE INDEX dialog_lot ON dialog (status, split, id * id % 2147483647 * 1327217885 % 2147483647);
CREATE INDEX suspect_dialog ON suspect (dialog);
CREATE INDEX pair_second_author ON pair (second, author);
CREATE INDEX flag_dialog ON flag (dialog);
CREATE INDEX flag_resolved ON flag (resolved_by, dialog);
CREATE INDEX mention_slot ON mention (slot, dialog);
CREATE INDEX labeler_author ON labeler (author, dialog);
CREATE TRIGGER finding_head AFTER UPDATE OF head ON dialog BEGIN
        DELETE FROM mention WHERE dialog = NEW.id;
        DELETE FROM doubt WHERE dialog = NEW.id;
        
    INSERT INTO mention SELECT DISTINCT json_extract(pair.value, '$[0]'), d.id
    FROM (SELECT NEW.id AS id, NEW.head AS head) AS d JOIN revision AS r ON r.id = d.head, json_each(r.labels) AS turn, json_each(turn.value, '$[0]') AS pair WHERE pair.type = 'array';
        
    INSERT INTO labeler SELECT json_extract(turn.value, '$[2][0]') AS who, d.id
    FROM (SELECT NEW.id AS id, NEW.head AS head) AS d JOIN revision AS r ON r.id = d.head, json_each(r.labels) AS turn WHERE who != '' ON CONFLICT DO NOTHING;
    END;
CREATE TRIGGER finding_author AFTER INSERT ON revision WHEN NEW.author != '' BEGIN
        INSERT INTO labeler VALUES (NEW.author, NEW.dialog) ON CONFLICT DO NOTHING;
    END;
CREATE INDEX judged_dialog ON judged (dialog);
CREATE INDEX revision_blind ON revision (id) WHERE blind;
CREATE INDEX point_name ON point (name, labeled);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('slot',1);
INSERT INTO "sqlite_sequence" VALUES('act',0);
INSERT INTO "sqlite_sequence" VALUES('batch',1);
INSERT INTO "sqlite_sequence" VALUES('dialog',6);
INSERT INTO "sqlite_sequence" VALUES('revision',5);
COMMIT;
