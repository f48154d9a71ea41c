-- A project saved by Turnwise 0.1, which every later release must open. Never regenerate it.
PRAGMA application_id = 1416983150;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE act (
        id INTEGER PRIMARY KEY AUTOINCREMENT, domain TEXT NOT NULL, name TEXT NOT NULL, slot TEXT NOT NULL,
        listed INTEGER NOT NULL, batch INTEGER REFERENCES batch, UNIQUE (domain, name, slot));
INSERT INTO "act" VALUES(1,'inn','request','day',1,NULL);
INSERT INTO "act" VALUES(2,'inn','inform','',1,NULL);
INSERT INTO "act" VALUES(3,'inn','bye','',0,NULL);
CREATE TABLE batch (
        id INTEGER PRIMARY KEY AUTOINCREMENT, sources TEXT NOT NULL, time TEXT NOT NULL, complete INTEGER NOT NULL);
INSERT INTO "batch" VALUES(1,'["dialogs.jsonl"]','2026-12-25T05:33:54Z',1);
INSERT INTO "batch" VALUES(2,'["more.jsonl"]','2026-12-25T05:33:54Z',1);
INSERT INTO "batch" VALUES(3,'["chat"]','2026-12-25T05:33:54Z',1);
CREATE TABLE content (
        dialog INTEGER PRIMARY KEY REFERENCES dialog ON DELETE CASCADE, folded TEXT NOT NULL, body TEXT NOT NULL);
INSERT INTO "content" VALUES(1,'imported
北边 🙂
which day?','{"turns": [{"user": "北边 🙂", "system": "Which day?", "nbest": [[0.6, [["inn", "inform", "area", "north"]]]], "extra": {"mood": "calm", "turnwise": {"acts": [{"domain": "inn", "act": "request", "slot": "day", "note": "own"}]}}}], "meta": {"channel": "web"}, "extra": {"own": [1]}}');
INSERT INTO "content" VALUES(2,'saved
a room for saved, try 0
where?','{"turns": [{"user": "A room for saved, try 0", "system": "Where?"}], "meta": null, "extra": {}}');
INSERT INTO "content" VALUES(3,'open
a room for open, try 0
where?','{"turns": [{"user": "A room for open, try 0", "system": "Where?"}], "meta": null, "extra": {}}');
INSERT INTO "content" VALUES(4,'partly
a room for partly, try 0
where?
a room for partly, try 1
where?','{"turns": [{"user": "A room for partly, try 0", "system": "Where?"}, {"user": "A room for partly, try 1", "system": "Where?"}], "meta": null, "extra": {}}');
INSERT INTO "content" VALUES(5,'chat-1
hi
hello','{"turns": [{"user": "Hi", "system": "Hello"}], "meta": null, "extra": {}}');
CREATE TABLE counter (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
INSERT INTO "counter" VALUES('data',5);
INSERT INTO "counter" VALUES('ontology',7);
CREATE TABLE dialog (
        id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, batch INTEGER NOT NULL REFERENCES batch,
        split TEXT NOT NULL, origin TEXT NOT NULL, turns INTEGER NOT NULL, digest TEXT NOT NULL,
        head INTEGER NOT NULL, status TEXT NOT NULL, saved INTEGER NOT NULL);
INSERT INTO "dialog" VALUES(1,'imported',1,'test','import',1,'897132303460c21617a609bbabb662c6',1,'labeled',0);
INSERT INTO "dialog" VALUES(2,'saved',1,'train','import',1,'335be08637e6393eaefbc7b81d72dced',4,'labeled',1);
INSERT INTO "dialog" VALUES(3,'open',1,'train','import',1,'ca4bdb6fba442915eba9c4fba4e07225',0,'unlabeled',0);
INSERT INTO "dialog" VALUES(4,'partly',1,'dev','import',2,'42f6ab8f9956916299ffa498159b87ab',2,'partial',0);
INSERT INTO "dialog" VALUES(5,'chat-1',3,'train','chat',1,'aaaf2cf801c5351e4b8a719bf5b864e2',0,'unlabeled',0);
CREATE TABLE document (
        kind TEXT NOT NULL, name TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (kind, name));
INSERT INTO "document" VALUES('schema','roles','{"request":"request"}');
INSERT INTO "document" VALUES('schema','relations','[{"slots":["inn.area","inn.name"]}]');
INSERT INTO "document" VALUES('table','inn','[{"name":"Alder","area":"north"}]');
CREATE TABLE guess (
        model TEXT NOT NULL, dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE,
        before_labels INTEGER NOT NULL, body TEXT NOT NULL, PRIMARY KEY (model, dialog));
INSERT INTO "guess" VALUES('q1',3,1,'[{"changes":[[["inn","area"],"north"]],"acts":[["inn","inform",""]],"slot_odds":[[["inn","area"],0.9]],"value_odds":[[["inn","area"],{"north":0.8}]],"act_odds":[[["inn","inform",""],0.7]]}]');
CREATE TABLE lease (
        dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE, annotator TEXT NOT NULL, expires REAL NOT NULL,
        PRIMARY KEY (dialog, annotator));
INSERT INTO "lease" VALUES(3,'annotator-1',1.0);
CREATE TABLE point (
        id INTEGER PRIMARY KEY AUTOINCREMENT, run INTEGER NOT NULL REFERENCES run ON DELETE CASCADE,
        name TEXT NOT NULL, value REAL NOT NULL, step INTEGER NOT NULL, labeled INTEGER NOT NULL,
        dialogs INTEGER NOT NULL, time TEXT NOT NULL);
INSERT INTO "point" VALUES(1,1,'edits_saved',0.5,0,2,1,'2026-12-25T05:33:54Z');
CREATE TABLE revision (
        id INTEGER PRIMARY KEY AUTOINCREMENT, dialog INTEGER NOT NULL REFERENCES dialog ON DELETE CASCADE,
        parent INTEGER NOT NULL, kind TEXT NOT NULL, batch INTEGER REFERENCES batch, save_id TEXT,
        author TEXT NOT NULL, time TEXT NOT NULL, seconds REAL, blind INTEGER NOT NULL, status TEXT NOT NULL,
        labels TEXT NOT NULL, proposals TEXT);
INSERT INTO "revision" VALUES(1,1,0,'import',1,NULL,'','2026-12-25T05:33:54Z',NULL,0,'labeled','[[[[1,"north"]],[[1,""]],["model","2026-01-02T03:04:05Z"]]]',NULL);
INSERT INTO "revision" VALUES(2,4,0,'import',1,NULL,'','2026-12-25T05:33:54Z',NULL,0,'partial','[[[],null,null],[null,null,null]]',NULL);
INSERT INTO "revision" VALUES(3,2,0,'save',NULL,'s1','annotator-1','2026-12-25T05:33:54Z',7.5,0,'labeled','[[[[1,"north"]],[[2,""]],["annotator-1","2026-12-25T05:33:54Z"]]]','[{"model":"sdm","confidence":0.4,"state":[[1,"south"]],"acts":[[3,""]],"slot_confidence":[[1,0.5]],"act_confidence":[]}]');
INSERT INTO "revision" VALUES(4,2,3,'save',NULL,NULL,'annotator-2','2026-12-25T05:33:54Z',NULL,1,'labeled','[[[[1,"east"]],[[2,""]],["annotator-2","2026-12-25T05:33:54Z"]]]',NULL);
INSERT INTO "revision" VALUES(5,2,4,'held',2,NULL,'','2026-12-25T05:33:54Z',NULL,0,'labeled','[[[[1,"west"]],[[2,""]],null]]',NULL);
CREATE TABLE run (
        id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, state TEXT NOT NULL, message TEXT NOT NULL,
        progress REAL NOT NULL, details TEXT NOT NULL, started TEXT NOT NULL, finished TEXT);
INSERT INTO "run" VALUES(1,'sdm','done','',0.0,'{}','2026-12-25T05:33:54Z','2026-12-25T05:33:54Z');
CREATE TABLE slot (
        id INTEGER PRIMARY KEY AUTOINCREMENT, domain TEXT NOT NULL, name TEXT NOT NULL, spec TEXT NOT NULL DEFAULT '{}',
        listed INTEGER NOT NULL, batch INTEGER REFERENCES batch, UNIQUE (domain, name));
INSERT INTO "slot" VALUES(1,'inn','area','{"kind":"place","values":["north"],"open":false,"aliases":["district"],"column":"","match":"equal","description":""}',1,NULL);
CREATE TABLE tally (
        batch INTEGER NOT NULL REFERENCES batch ON DELETE CASCADE, split TEXT NOT NULL, status TEXT NOT NULL,
        saved INTEGER NOT NULL, dialogs INTEGER NOT NULL, turns INTEGER NOT NULL,
        PRIMARY KEY (batch, split, status, saved));
INSERT INTO "tally" VALUES(1,'test','labeled',0,1,1);
INSERT INTO "tally" VALUES(1,'train','unlabeled',0,1,1);
INSERT INTO "tally" VALUES(1,'dev','partial',0,1,2);
INSERT INTO "tally" VALUES(1,'train','labeled',1,1,1);
INSERT INTO "tally" VALUES(3,'train','unlabeled',0,1,1);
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
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('batch',3);
INSERT INTO "sqlite_sequence" VALUES('slot',1);
INSERT INTO "sqlite_sequence" VALUES('act',3);
INSERT INTO "sqlite_sequence" VALUES('dialog',5);
INSERT INTO "sqlite_sequence" VALUES('revision',5);
INSERT INTO "sqlite_sequence" VALUES('run',1);
INSERT INTO "sqlite_sequence" VALUES('point',1);
COMMIT;
