-- A project saved by Turnwise 0.2, which every later release must open. Never regenerate it.
PRAGMA application_id = 1416983150;
PRAGMA user_version = 7;
BEGIN TRANSACTION;
CREATE TABLE account (
        folded TEXT PRIMARY KEY, name TEXT NOT NULL, role TEXT NOT NULL CHECK (role IN ('annotator', 'admin')),
        hash TEXT NOT NULL, added TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "account" VALUES('admin','admin','admin','$argon2id$v=19$m=65536,t=3,p=4$rKuctJY6bgBbaGK7Wu0aCg$eezJ7DfD2k0Zfv6p8HzvnCuFz0Q+WqRY50ZaV1JgouM','2026-12-25T20:10:01Z');
INSERT INTO "account" VALUES('annotator','annotator','annotator','$argon2id$v=19$m=65536,t=3,p=4$5rLrib5xhQBQrGnYO6Mwsg$VUNLXCoz/eMVxL62QRg0w3rsSVXH9U7fmp60yGl53io','2026-12-25T20:10:01Z');
CREATE TABLE "act" (
        id INTEGER PRIMARY KEY AUTOINCREMENT, domain TEXT NOT NULL, name TEXT NOT NULL, slot TEXT NOT NULL,
        listed INTEGER NOT NULL, batch INTEGER REFERENCES batch, retired INTEGER NOT NULL DEFAULT 0,
        UNIQUE (domain, name, slot, retired));
INSERT INTO "act" VALUES(1,'inn','inform','',1,NULL,0);
CREATE TABLE batch (
        id INTEGER PRIMARY KEY AUTOINCREMENT, sources TEXT NOT NULL, time TEXT NOT NULL, complete INTEGER NOT NULL);
INSERT INTO "batch" VALUES(1,'["first.jsonl"]','2026-12-25T20:10:00Z',1);
INSERT INTO "batch" VALUES(2,'["later.jsonl"]','2026-12-25T20:10:01Z',1);
CREATE TABLE blindscore (
        revision INTEGER PRIMARY KEY REFERENCES revision ON DELETE CASCADE, model TEXT NOT NULL, time REAL NOT NULL,
        state INTEGER NOT NULL, blank_state INTEGER NOT NULL, acts INTEGER NOT NULL, blank_acts INTEGER NOT NULL);
INSERT INTO "blindscore" VALUES(8,'sdm-1',1.79822940198903226849e+09,0,1,1,1);
CREATE TABLE checked (
        dialog INTEGER PRIMARY KEY REFERENCES dialog ON DELETE CASCADE, revision INTEGER NOT NULL,
        run INTEGER NOT NULL);
INSERT INTO "checked" VALUES(2,4,1);
CREATE TABLE "content" (dialog INTEGER PRIMARY KEY REFERENCES dialog ON DELETE CASCADE, body TEXT NOT NULL);
INSERT INTO "content" VALUES(1,'{"turns": [{"user": "北京的旅馆 😀", "system": "", "nbest": [[0.5, []]], "extra": {"mood": "calm"}}], "meta": {"n": 1.5}, "extra": {}}');
INSERT INTO "content" VALUES(2,'{"turns": [["A room for settled, try 0", "Where?"]], "meta": null, "extra": {}}');
INSERT INTO "content" VALUES(3,'{"turns": [["A room for disputed, try 0", "Where?"]], "meta": null, "extra": {}}');
INSERT INTO "content" VALUES(4,'{"turns": [["A room for once, try 0", "Where?"]], "meta": null, "extra": {}}');
INSERT INTO "content" VALUES(5,'{"turns": [["A room for flagged, try 0", "Where?"]], "meta": null, "extra": {}}');
INSERT INTO "content" VALUES(6,'{"turns": [["A room for open, try 0", "Where?"]], "meta": null, "extra": {}}');
INSERT INTO "content" VALUES(7,'{"turns": [["A room for blind, try 0", "Where?"]], "meta": null, "extra": {}}');
CREATE TABLE counter (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
INSERT INTO "counter" VALUES('data',14);
INSERT INTO "counter" VALUES('ontology',24);
INSERT INTO "counter" VALUES('reshaped',14);
INSERT INTO "counter" VALUES('purges',0);
CREATE TABLE dialog (
        id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, batch INTEGER NOT NULL REFERENCES batch,
        split TEXT NOT NULL, origin TEXT NOT NULL, turns INTEGER NOT NULL, digest TEXT NOT NULL,
        head INTEGER NOT NULL, status TEXT NOT NULL, saved INTEGER NOT NULL);
INSERT INTO "dialog" VALUES(1,'odd',1,'train','import',1,'579ff0137733eabd1815f05925ca9c77',1,'labeled',0);
INSERT INTO "dialog" VALUES(2,'settled',1,'train','import',1,'53b297549286b30c5805f292d3c0342a',4,'labeled',1);
INSERT INTO "dialog" VALUES(3,'disputed',1,'train','import',1,'77559e5180d0be795167ab6c3e7b793a',5,'labeled',1);
INSERT INTO "dialog" VALUES(4,'once',1,'train','import',1,'62b3addde8be99854066906433b4db3f',7,'labeled',1);
INSERT INTO "dialog" VALUES(5,'flagged',1,'train','import',1,'59d7ad6a05ed5e017fbf22bdfc5a817d',0,'unlabeled',0);
INSERT INTO "dialog" VALUES(6,'open',1,'train','import',1,'ca4bdb6fba442915eba9c4fba4e07225',0,'unlabeled',0);
INSERT INTO "dialog" VALUES(7,'blind',1,'test','import',1,'4da7d230a6b845396ddab065e1813277',8,'labeled',1);
CREATE TABLE document (
        kind TEXT NOT NULL, name TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (kind, name));
INSERT INTO "document" VALUES('table','inn','[{"name":"Alder","area":"north"}]');
INSERT INTO "document" VALUES('team','rules','{"set": {"twice": 1.0, "blind": "off"}, "chosen": {"twice": 1.0, "blind": "test"}}');
INSERT INTO "document" VALUES('labeling','guidelines','"Label what was said.\nAsk when unsure."');
INSERT INTO "document" VALUES('labeling','extend','true');
INSERT INTO "document" VALUES('schema','roles','{}');
INSERT INTO "document" VALUES('schema','relations','[]');
INSERT INTO "document" VALUES('schema','removed','[["inn",null,"pets",null]]');
INSERT INTO "document" VALUES('schema','notes','[[["inn",null,null,null],"Places to sleep"]]');
CREATE TABLE doubt (
        dialog INTEGER PRIMARY KEY REFERENCES dialog ON DELETE CASCADE, model TEXT NOT NULL,
        doubts INTEGER NOT NULL);
INSERT INTO "doubt" VALUES(6,'sdm-1',2);
CREATE TABLE flag (
        id INTEGER PRIMARY KEY AUTOINCREMENT, dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE,
        turn INTEGER, author TEXT NOT NULL, time TEXT NOT NULL, comment TEXT NOT NULL,
        resolved_by TEXT, resolved_at TEXT, answer TEXT NOT NULL DEFAULT '');
INSERT INTO "flag" VALUES(1,5,NULL,'annotator','2026-12-25T20:10:02Z','Is it an inn?','admin','2026-12-25T20:10:02Z','It is.');
INSERT INTO "flag" VALUES(2,5,0,'annotator','2026-12-25T20:10:02Z','Which area?',NULL,NULL,'');
CREATE TABLE guess (
        model TEXT NOT NULL, dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE,
        before_labels INTEGER NOT NULL, body TEXT NOT NULL, PRIMARY KEY (model, dialog));
INSERT INTO "guess" VALUES('vls-1',6,1,'[{"changes":[[["inn","area"],"north"]],"acts":[],"slot_odds":[[["inn","area"],0.9]],"value_odds":[[["inn","area"],{"north":0.8}]],"act_odds":[]}]');
CREATE TABLE judged (
        run INTEGER NOT NULL REFERENCES run ON DELETE CASCADE,
        dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE,
        revision INTEGER NOT NULL, proposals TEXT NOT NULL, PRIMARY KEY (run, dialog));
INSERT INTO "judged" VALUES(1,2,4,'[{"model":"sdm-1","confidence":0.5,"state":[[4,"south"]],"acts":[],"slot_confidence":[[4,0.5]],"act_confidence":[]}]');
CREATE TABLE labeler (
        author TEXT NOT NULL, dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE,
        PRIMARY KEY (dialog, author)) WITHOUT ROWID;
INSERT INTO "labeler" VALUES('admin',2);
INSERT INTO "labeler" VALUES('admin',3);
INSERT INTO "labeler" VALUES('annotator',2);
INSERT INTO "labeler" VALUES('annotator',3);
INSERT INTO "labeler" VALUES('annotator',4);
INSERT INTO "labeler" VALUES('annotator',7);
INSERT INTO "labeler" VALUES('importer',1);
CREATE TABLE lease (
        dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE, annotator TEXT NOT NULL, expires REAL NOT NULL,
        PRIMARY KEY (dialog, annotator));
INSERT INTO "lease" VALUES(6,'annotator',0.0);
CREATE TABLE mention (
        slot INTEGER NOT NULL, dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE,
        PRIMARY KEY (dialog, slot)) WITHOUT ROWID;
INSERT INTO "mention" VALUES(1,1);
INSERT INTO "mention" VALUES(2,1);
INSERT INTO "mention" VALUES(3,1);
INSERT INTO "mention" VALUES(4,2);
INSERT INTO "mention" VALUES(4,3);
INSERT INTO "mention" VALUES(4,4);
INSERT INTO "mention" VALUES(4,7);
CREATE TABLE pair (
        dialog INTEGER PRIMARY KEY REFERENCES dialog ON DELETE CASCADE, author TEXT, first INTEGER, second INTEGER,
        offered TEXT);
INSERT INTO "pair" VALUES(2,'admin',2,3,NULL);
INSERT INTO "pair" VALUES(3,'admin',5,6,NULL);
INSERT INTO "pair" VALUES(4,'annotator',7,NULL,NULL);
INSERT INTO "pair" VALUES(7,'annotator',8,NULL,NULL);
CREATE TABLE point (
        id INTEGER PRIMARY KEY AUTOINCREMENT, run INTEGER NOT NULL REFERENCES run ON DELETE CASCADE,
        name TEXT NOT NULL, value REAL NOT NULL, step INTEGER NOT NULL, labeled INTEGER NOT NULL,
        dialogs INTEGER NOT NULL, time TEXT NOT NULL);
INSERT INTO "point" VALUES(1,1,'loss',0.5,0,0,0,'2026-12-25T20:10:02Z');
CREATE TABLE ranking (place INTEGER PRIMARY KEY, dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE);
INSERT INTO "ranking" VALUES(0,6);
CREATE TABLE renaming (
        id INTEGER PRIMARY KEY AUTOINCREMENT, old TEXT NOT NULL, new TEXT NOT NULL, merged INTEGER NOT NULL,
        version INTEGER NOT NULL, author TEXT NOT NULL, time TEXT NOT NULL, undone INTEGER NOT NULL,
        replaced TEXT NOT NULL);
INSERT INTO "renaming" VALUES(1,'["inn",null,"cost",null]','["inn",null,"price",null]',0,10,'admin','2026-12-25T20:10:02Z',0,'[]');
INSERT INTO "renaming" VALUES(2,'["inn",null,"zone","nth"]','["inn",null,"zone","north"]',0,11,'admin','2026-12-25T20:10:02Z',0,'[]');
INSERT INTO "renaming" VALUES(3,'["inn",null,"zone",null]','["inn",null,"area",null]',1,12,'admin','2026-12-25T20:10:02Z',0,'[[["name","inn",null,"zone",null],"{\"listed\":1,\"spec\":\"{\\\"kind\\\":\\\"\\\",\\\"values\\\":[],\\\"open\\\":null,\\\"aliases\\\":[],\\\"column\\\":\\\"\\\",\\\"match\\\":\\\"equal\\\",\\\"description\\\":\\\"\\\"}\"}",null]]');
CREATE TABLE revision (
        id INTEGER PRIMARY KEY AUTOINCREMENT, dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE,
        parent INTEGER NOT NULL, kind TEXT NOT NULL, batch INTEGER REFERENCES batch, save_id TEXT,
        author TEXT NOT NULL, time TEXT NOT NULL, seconds REAL, blind INTEGER NOT NULL, status TEXT NOT NULL,
        labels TEXT NOT NULL, proposals TEXT);
INSERT INTO "revision" VALUES(1,1,0,'import',1,NULL,'','2026-12-25T20:10:00Z',NULL,0,'labeled','[[[[1,"nth"],[2,"low"],[3,"yes"]],null,["importer","2026-01-01T00:00:00Z"]]]',NULL);
INSERT INTO "revision" VALUES(2,2,0,'save',NULL,'s1','admin','2026-12-25T20:10:01Z',7.5,0,'labeled','[[[[4,"north"]],[[1,""]],["admin","2026-12-25T20:10:01Z"]]]','[{"model":"sdm-1","confidence":0.5,"state":[[4,"south"]],"acts":[],"slot_confidence":[[4,0.5]],"act_confidence":[]}]');
INSERT INTO "revision" VALUES(3,2,0,'second',NULL,NULL,'annotator','2026-12-25T20:10:01Z',NULL,0,'labeled','[[[[4,"east"]],[[1,""]],["annotator","2026-12-25T20:10:01Z"]]]',NULL);
INSERT INTO "revision" VALUES(4,2,2,'review',NULL,NULL,'admin','2026-12-25T20:10:01Z',NULL,0,'labeled','[[[[4,"east"]],[[1,""]],["annotator","2026-12-25T20:10:01Z"]]]',NULL);
INSERT INTO "revision" VALUES(5,3,0,'save',NULL,NULL,'admin','2026-12-25T20:10:01Z',NULL,0,'labeled','[[[[4,"north"]],[[1,""]],["admin","2026-12-25T20:10:01Z"]]]',NULL);
INSERT INTO "revision" VALUES(6,3,0,'second',NULL,NULL,'annotator','2026-12-25T20:10:01Z',NULL,0,'labeled','[[[[4,"west"]],[[1,""]],["annotator","2026-12-25T20:10:01Z"]]]',NULL);
INSERT INTO "revision" VALUES(7,4,0,'save',NULL,NULL,'annotator','2026-12-25T20:10:01Z',NULL,0,'labeled','[[[[4,"north"]],[[1,""]],["annotator","2026-12-25T20:10:01Z"]]]',NULL);
INSERT INTO "revision" VALUES(8,7,0,'save',NULL,NULL,'annotator','2026-12-25T20:10:01Z',NULL,1,'labeled','[[[[4,"south"]],[[1,""]],["annotator","2026-12-25T20:10:01Z"]]]',NULL);
INSERT INTO "revision" VALUES(9,4,7,'held',2,NULL,'','2026-12-25T20:10:01Z',NULL,0,'labeled','[[[[4,"south"]],[[1,""]],null]]',NULL);
CREATE TABLE run (
        id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, state TEXT NOT NULL, message TEXT NOT NULL,
        progress REAL NOT NULL, details TEXT NOT NULL, started TEXT NOT NULL, finished TEXT);
INSERT INTO "run" VALUES(1,'sdm','done','',0.0,'{}','2026-12-25T20:10:02Z','2026-12-25T20:10:02Z');
CREATE TABLE settlement (
        revision INTEGER PRIMARY KEY REFERENCES revision ON DELETE CASCADE, author TEXT NOT NULL,
        time TEXT NOT NULL);
INSERT INTO "settlement" VALUES(3,'admin','2026-12-25T20:10:01Z');
CREATE TABLE "slot" (
        id INTEGER PRIMARY KEY AUTOINCREMENT, domain TEXT NOT NULL, name TEXT NOT NULL, spec TEXT NOT NULL DEFAULT '{}',
        listed INTEGER NOT NULL, batch INTEGER REFERENCES batch, retired INTEGER NOT NULL DEFAULT 0,
        UNIQUE (domain, name, retired));
INSERT INTO "slot" VALUES(1,'inn','zone','{}',1,NULL,2);
INSERT INTO "slot" VALUES(2,'inn','cost','{}',1,NULL,1);
INSERT INTO "slot" VALUES(3,'inn','pets','{}',1,NULL,0);
INSERT INTO "slot" VALUES(4,'inn','area','{"kind":"","values":[],"open":null,"aliases":[],"column":"","match":"equal","description":""}',1,NULL,0);
INSERT INTO "slot" VALUES(5,'inn','price','{"kind":"","values":[],"open":null,"aliases":[],"column":"","match":"equal","description":""}',1,NULL,0);
INSERT INTO "slot" VALUES(6,'inn','zone','{"kind":"","values":[],"open":null,"aliases":[],"column":"","match":"equal","description":""}',1,NULL,3);
CREATE TABLE suspect (
        id INTEGER PRIMARY KEY AUTOINCREMENT, dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE,
        turn INTEGER NOT NULL, slot INTEGER REFERENCES slot, act INTEGER REFERENCES act, labeled TEXT NOT NULL,
        proposed TEXT NOT NULL, confidence REAL NOT NULL, confirmed_by TEXT, confirmed_at TEXT);
INSERT INTO "suspect" VALUES(1,2,0,4,NULL,'east','south',0.9,NULL,NULL);
CREATE TABLE tally (
        batch INTEGER NOT NULL REFERENCES batch ON DELETE CASCADE, split TEXT NOT NULL, status TEXT NOT NULL,
        saved INTEGER NOT NULL, dialogs INTEGER NOT NULL, turns INTEGER NOT NULL,
        PRIMARY KEY (batch, split, status, saved));
INSERT INTO "tally" VALUES(1,'train','labeled',0,1,1);
INSERT INTO "tally" VALUES(1,'train','unlabeled',0,2,2);
INSERT INTO "tally" VALUES(1,'test','unlabeled',0,0,0);
INSERT INTO "tally" VALUES(1,'train','labeled',1,3,3);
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
INSERT INTO "sqlite_sequence" VALUES('slot',6);
INSERT INTO "sqlite_sequence" VALUES('act',1);
INSERT INTO "sqlite_sequence" VALUES('batch',2);
INSERT INTO "sqlite_sequence" VALUES('dialog',7);
INSERT INTO "sqlite_sequence" VALUES('revision',9);
INSERT INTO "sqlite_sequence" VALUES('flag',2);
INSERT INTO "sqlite_sequence" VALUES('renaming',3);
INSERT INTO "sqlite_sequence" VALUES('run',1);
INSERT INTO "sqlite_sequence" VALUES('point',1);
INSERT INTO "sqlite_sequence" VALUES('suspect',1);
COMMIT;
