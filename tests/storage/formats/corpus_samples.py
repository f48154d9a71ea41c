"""Invented dialogs in the public corpora's shapes."""

import json
import zipfile

from openpyxl import Workbook


def write_files(folder, files):
    for name, value in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=1)
        (folder / name).write_text(text, encoding="utf-8")
    return folder


def workbook(**sheets):
    book = Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def write_zip(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in files.items():
            archive.writestr(name, value if isinstance(value, str | bytes) else json.dumps(value, indent=1))
    return path


def spoken_act(name, *pairs):
    return {"act": name, "slots": [list(pair) for pair in pairs]}


def call_log(name="voip-1"):
    def turn(index, prompt, acts, heard, understood):
        live = {
            "asr-hyps": [{"asr-hyp": words, "score": score} for words, score in heard],
            "slu-hyps": [{"slu-hyp": acts, "score": score} for acts, score in understood],
        }
        batch = {"asr-hyps": [{"asr-hyp": "batch words", "score": 0.0}]}
        output = {"transcript": prompt, "dialog-acts": acts}
        return {"output": output, "turn-index": index, "input": {"live": live, "batch": batch}}

    turns = [
        turn(
            0,
            "Welcome.",
            [spoken_act("welcomemsg")],
            [("tie food", -2.5), ("thigh food", -0.25)],
            [([spoken_act("inform", ("food", "thai"))], 0.75), ([], 0.25)],
        ),
        turn(
            1,
            "None is thai and cheap. Where?",
            [
                spoken_act("canthelp", ("food", "thai"), ("pricerange", "cheap")),
                spoken_act("Request", ("slot", "area")),
            ],
            [("any", -0.5)],
            [
                ([spoken_act("inform", ("this", "dontcare")), spoken_act("request", ("slot", "phone"))], 1.0),
                ([], -1e-16),
            ],
        ),
    ]
    specific = {"dialog-manager": 2, "acoustic-condition": 1}
    return {"session-id": name, "caller-id": "c7", "turns": turns, "system-specific": specific}


def call_labels(name="voip-1"):
    goals = [{"food": "secret cuisine"}, {"food": "secret cuisine", "area": "dontcare"}]
    turns = [{"turn-index": n, "goal-labels": goal, "transcription": "secret words"} for n, goal in enumerate(goals)]
    return {"session-id": name, "turns": turns, "task-information": {"goal": {"text": "secret task"}}}


def call_files(name="voip-1", folder="data/day"):
    return {f"{folder}/{name}/log.json": call_log(name), f"{folder}/{name}/label.json": call_labels(name)}


CALL_ONTOLOGY = {"requestable": ["phone"], "informable": {"food": ["thai", "welsh"], "pricerange": ["cheap"]}}


def guided_user(text, **services):
    frames = [{"service": name, "actions": [], "state": {"slot_values": slots}} for name, slots in services.items()]
    return {"speaker": "USER", "utterance": text, "frames": frames}


def guided_system(text, service, *actions):
    listed = [{"act": act, "slot": slot, "values": values} for act, slot, values in actions]
    return {"speaker": "SYSTEM", "utterance": text, "frames": [{"service": service, "actions": listed}]}


def guided_dialog():
    turns = [
        guided_user("A ferry at seven for 2", Ferries_1={"leave_time": ["seven"], "seats": ["2"]}),
        guided_system("7 pm, deck or cabin?", "Ferries_1", ("REQUEST", "berth", ["Deck", "Cabin"])),
        guided_user("Any number, secret", Ferries_1={"leave_time": ["7 pm", "seven"], "berth": ["secret"]}),
        guided_system("Anything else?", "Ferries_1", ("REQ_MORE", "", [])),
        guided_user("An inn in Oban", Inns_1={"city": ["Oban"]}),
        guided_system("There are 3.", "Inns_1", ("INFORM_COUNT", "count", ["3"])),
        guided_user("Sail at eight instead", Ferries_1={"leave_time": ["8 pm", "eight"]}),
    ]
    return {"dialogue_id": "9_00001", "services": ["Ferries_1", "Inns_1"], "turns": turns}


def _described(name, values=(), categorical=False):
    return {"name": name, "description": f"The {name}", "is_categorical": categorical, "possible_values": list(values)}


GUIDED_SCHEMA = [
    {
        "service_name": "Ferries_1",
        "slots": [_described("leave_time"), _described("seats", "12", True), _described("fare")],
        "intents": [{"name": "Book", "required_slots": ["leave_time"], "optional_slots": {"seats": "1"}}],
    },
    {"service_name": "Inns_1", "slots": [_described("city", ["Oban"])]},
    {"service_name": "Banks_9", "slots": [_described("amount")]},
]


def unified_dialog(number=0, split="train"):
    said = {"categorical": [{"intent": "inform", "domain": "cafe", "slot": "price range", "value": "secret"}]}
    acts = {
        "binary": [{"intent": "Request", "domain": "cafe", "slot": "area"}],
        "non-categorical": [{"intent": "inform", "domain": "cafe", "slot": "name", "value": "Bean", "start": 0}],
    }
    state = {"cafe": {"price range": "secret", "area": ""}}
    turns = [
        {"speaker": "user", "utterance": f"A cheap cafe for {number}", "dialogue_acts": said, "state": state},
        {"speaker": "system", "utterance": "Bean is. Where?", "dialogue_acts": acts},
    ]
    goal = {"description": "secret goal"}
    return {"dataset": "cafes", "data_split": split, "dialogue_id": f"cafes-{number}", "goal": goal, "turns": turns}


UNIFIED_ONTOLOGY = {
    "domains": {"cafe": {"slots": {"price range": _described("price", ["cheap"], True), "phone": _described("phone")}}},
    "intents": {"request": {}, "nooffer": {}},
    "state": {"cafe": {"price range": "", "area": ""}},
}


def chinese_dialogs():
    asked = {
        "餐馆": {"推荐菜": "秘密菜", "评分": "4分以上", "名称": "", "selectedResults": ["竹园"]},
        "出租": {"出发地": ""},
    }
    messages = [
        {"content": "找一家餐馆", "role": "usr", "dialog_act": [["Inform", "餐馆", "推荐菜", "秘密菜"]]},
        {
            "content": "竹园不错。",
            "role": "sys",
            "dialog_act": [["Recommend", "餐馆", "名称", "竹园"], ["NoOffer", "餐馆", "none", "none"]],
            "sys_state": {"餐馆": {"推荐菜": "别的"}},
            "sys_state_init": asked,
        },
    ]
    return {"77": {"goal": [[1, "秘密目标"]], "messages": messages, "task description": ["秘密任务"], "type": "单领域"}}
