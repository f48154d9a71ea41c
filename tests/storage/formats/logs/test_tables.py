import csv
import gzip
import io
import zipfile
from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.storage.formats.corpus_samples import workbook
from tests.storage.samples import seeded
from turnwise.storage import limits
from turnwise.storage.errors import BadInput

LOG = 'chat_id,speaker,text\n01,customer,"Café, €4"\n1,agent,Hello\n01,agent,NA\n01,customer,1e5\n01,customer,007\n'
TURNS = [[("Café, €4", "NA"), ("1e5\n007", "")], [("", "Hello")]]


def saved(book):
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def zipped(files):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def rewritten(delimiter, **dialect):
    csv.writer(text := io.StringIO(), delimiter=delimiter, **dialect).writerows(csv.reader(io.StringIO(LOG)))
    return text.getvalue()


SPREADSHEET = saved(workbook(About=[["Exported in May"]], Chats=[["May"], [], *csv.reader(io.StringIO(LOG))]))
SAVED = {
    "plain": LOG,
    "marked": LOG.encode("utf-8-sig"),
    "code page": rewritten(";").encode("cp1252"),
    "unicode text": rewritten("\t").encode("utf-16"),
    "old line ends": rewritten("|", lineterminator="\r"),
    "hint": "sep=;\n" + rewritten(";", quoting=csv.QUOTE_ALL),
    "titles": "Chats,May,2026\nMade by,the helpdesk,\n\n" + LOG.replace("\n", "\n,,\n") + "Total,5,\n",
    "headers": LOG.replace("chat_id,speaker,text", "Conversation ID, ROLE ,Message Body").replace("agent", " Bot"),
    "joined": LOG.replace("01,agent", "\ufeffchat_id,speaker,text\n01,agent"),
    "padded": LOG.replace(",", ", ").replace(",  ", ", "),
    "index": "".join(f"{number or ''},{line}\n" for number, line in enumerate(LOG.splitlines())),
    "yes and no": LOG.replace("speaker", "inbound").replace("customer", "True").replace("agent", "False"),
    "numbered visitors": LOG.replace("customer", "Visitor 8812").replace("agent", "Sam (Agent)"),
    "research names": LOG.replace("customer", "USER").replace("agent", "SYSTEM"),
    "excel": SPREADSHEET,
    "zipped excel": zipped({"may/chats.xlsx": SPREADSHEET, "may/~$chats.xlsx": "lock", "notes.txt": "Hello, all."}),
    "gzip": gzip.compress(LOG.encode()),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_log_reads_the_same_however_it_was_saved(read, name):
    assert read(SAVED[name]) == TURNS
    assert read.ids == ["01", "1"]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "That is £12"),
        ("cp1252", "Où est ma commande, s'il vous plaît ?"),
        ("cp1250", "Proszę pokój w Łodzi"),
        ("cp1250", "Dzień dobry. Chciałbym zamówić stolik na środę. Proszę bardzo i dziękuję"),
        ("cp1251", "Здравствуйте. Мне нужен номер в гостинице на две ночи"),
        ("cp932", "こんにちは、部屋を予約したいです"),
        ("gb18030", "你好，我想订一个房间，请问哪个城市？"),
    ],
)
def test_a_code_page_is_detected_and_named(read, encoding, text):
    assert read(f"chat\trole\ttext\n1\tuser\t{text}\n".encode(encoding)) == [[(text, "")]]
    assert "--encoding" in read.notes


def test_a_given_encoding_wins_and_spoiled_utf_8_is_no_code_page(read):
    assert read("chat,role,text\n1,user,Да\n".encode("cp866"), encoding="cp866") == [[("Да", "")]]
    with pytest.raises(BadInput, match="line 2007: this is not UTF-8"):
        read((LOG + "1,user,Café\n" * 2000).encode() + b"1,user,\xe2\x82\n")


def test_tabs_with_no_quoting_keep_their_quotes(read):
    assert read('chat\trole\ttext\n1\tuser\t"Alder" please\n1\tbot\t"Sure\n') == [[('"Alder" please', '"Sure')]]


@pytest.mark.parametrize(
    "times",
    [
        ("9", "10", "1,000"),
        ("1772355600.25", "1772355600.5", "1772355601"),
        ("turn_2", "turn_10", "turn_11"),
        ("2026-03-01T10:00:00+02:00", "2026-03-01T09:00:00Z", "2026-03-01 09:00:00.5"),
        ("31/01/2026 9:59", "31/01/2026 10:00", "01/02/2026 0:01"),
        ("1/31/26 11:59 AM", "1/31/26 12:30 PM", "2/1/26 12:05 AM"),
        ("01.02.2026 09:00", "01.02.2026 09:01", "01.02.2026 10:00"),
        ("Sat, 28 Feb 2026 09:00:00 GMT", "March 1, 2026 9:00 am", "1 Apr 2026"),
        ("23:58", "23:59:30", "00:01"),
    ],
)
def test_rows_are_sorted_by_what_their_times_mean(read, times):
    rows = "".join(f"c;{times[index]};user;{index}\n" for index in (1, 2, 0))
    assert read("chat;timestamp;role;text\n" + rows) == [[("0\n1\n2", "")]]


def test_dates_are_refused_only_where_their_reading_decides_the_order(read):
    log = "chat,Date,Time,role,text\nc,01/02/2026,9:00,user,a\nc,02/01/2026,8:00,user,b\n"
    with pytest.raises(BadInput, match="line 2, dialog 'c'.*--dates day-first"):
        read(log)
    assert read(log, dates="month-first") == read(log, columns={"order": "none"}) == [[("a\nb", "")]]
    assert read(log, dates="day-first") == read(log + "d,13/01/2026,8:00,user,c\n")[:1] == [[("b\na", "")]]


def test_ties_keep_the_files_order_which_may_be_newest_first(read):
    rows = ["c,9:00,user,a\n", "c,9:00,bot,b\n", "c,,bot,c\n", "c,9:01,user,d\n", "c,9:02,bot,e\n"]
    assert read("chat,time,role,text\n" + "".join(rows)) == [[("a", "b\nc"), ("d", "e")]]
    del rows[2]
    assert read("chat,time,role,text\n" + "".join(reversed(rows))) == [[("a", "b"), ("d", "e")]]


def test_within_a_shuffled_turn_the_user_speaks_first(read):
    assert read("chat,turn,role,text\nc,2,bot,d\nc,1,bot,b\nc,2,user,c\nc,1,user,a\n") == [[("a", "b"), ("c", "d")]]


@pytest.mark.parametrize("names", ["user,system", "Customer Message,Bot Response", "question,answer"])
def test_a_row_may_be_a_turn(read, names):
    log = f"session,turn,{names}\ns,2,Leeds,\nt,1,,Hi\ns,1,A room,Where?\nt,2,Hello,\nt,3,,Yes?\n"
    assert read(log) == [[("A room", "Where?"), ("Leeds", "")], [("", "Hi"), ("Hello", "Yes?")]]


def test_a_helpdesks_export_keeps_its_facts_in_meta_and_its_notices_out_of_the_turns(read):
    assert read(
        "id,Ticket #,Customer,Agent,Sender,Sender Type,Message,Split\n"
        "1,T1,Ann,Bo,,System,Bo has joined,dev\n2,T1,Ann,Bo,Ann,End-user,Hi,dev\n"
        "3,T1,Ann,Bo,Ann,End-user,,dev\n4,T1,Ann,Bo,Bo,Agent,Hello,dev\n"
    ) == [[("Hi", "Hello")]]
    [dialog] = read.dialogs
    notices = [{"role": "System", "content": "Bo has joined"}]
    assert dialog.meta == {"Customer": "Ann", "Agent": "Bo", "Split": "dev", "other_messages": notices}
    assert (dialog.id, dialog.split) == ("T1", "dev")
    assert read.survey.left_out["no text"] == 1 and "'Sender', 'id'" in read.notes


def test_flags_map_any_columns_and_speakers(read):
    rows = "7,P1,a\n7,Note,b\n7,Sam,c\n7,Guest of 12,d\n"
    speakers = {"p1": "user", "Guest of *": "user", "Note": "ignore", "*": "agent"}
    by_name = {"id": "ref", "speaker": "Person", "text": "Remark"}
    assert read("Ref,Person,Remark\n" + rows, columns=by_name, speakers=speakers) == [[("a", "c"), ("d", "")]]
    by_number = {"id": "1", "speaker": "2", "text": "3"}
    assert read(rows, columns=by_number, speakers=speakers) == [[("a", "c"), ("d", "")]]


def test_ids_may_be_missing_where_nothing_is_ambiguous(read):
    assert read("speaker,text\nuser,a\nbot,b\n") == [[("a", "b")]]
    assert read("user,bot\na,b\nc,d\n", columns={"id": "row"}) == [[("a", "b")], [("c", "d")]]
    assert read("chat,role,text\n1,user,a\n,bot,b\n2,user,c\n,bot,d\n") == [[("a", "b")], [("c", "d")]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("chat,speaker,text\n1,A,Hi\n1,B,Hi\n", "line 2: .* 'A', 'B' .* --user NAME"),
        ("chat,speaker,text\n1,user,Hi\n1,Customer care,Hi\n", "line 3: .* 'Customer care' is on"),
        ("Ref,Person,Remark\n1,user,Hi\n", "columns are 'Ref', 'Person', 'Remark'.* --text-column"),
        ("ref,speaker,text\n1,user,Hi\n2,user,Hi\n", "--id-column NAME"),
        ("id,speaker,text\n1,user,Hi\n2,bot,Hi\n", "numbers messages.* --id-column"),
        ("user,bot\na,b\nc,d\n", "--id-column row"),
        ("chat,role,text,message\n1,user,a,b\n", "'text' or 'message'.* --text-column"),
        ("chat,role,text\n1,user,a\n1,bot,b\n,user,c\n", "line 4: the column 'chat' is empty"),
        ("chat,role,text\n1,user,Hi, there\n", "line 2: the row has more cells"),
        ('chat,role,text\n1,user,a\n1,bot,"cut sh', "line 3: .* never closes"),
        ("chat,time,role,text\n1,9:00,user,a\n1,soon,bot,b\n", "line 3: 'soon' .* --order-column"),
        ("chat,time,role,text\n1,13/1/26,user,a\n1,1/13/26,bot,b\n", "line 3: '1/13/26' .* day-first"),
        ("chat,role,text\n", "no messages"),
        pytest.param('chat,role,text\n1,user,"' + '\n",,,,,,,,"' * 30_000, "line 2: .* more cells", id="wide"),
        pytest.param(f"chat,role,text\n1,user,{'x' * 100_001}\n", "line 2, dialog '1': turn 1: .* limit", id="long"),
        pytest.param("chat,role,text\n" + "1,user,a\n1,bot,b\n" * 2001, "2,001 turns", id="turns"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0", r"\.xls.*Save it as \.xlsx"),
        pytest.param(zipped({"xl/workbook.xml": "<"}), "damaged workbook", id="damaged"),
        pytest.param(
            zipped({"xl/workbook.xml": "", "xl/sharedStrings.xml": " " * 17_000_000}), "unpacks to 16 MB", id="bomb"
        ),
    ],
)
def test_a_refusal_names_the_file_the_place_and_the_way_out(read, content, message):
    with pytest.raises(BadInput, match=f"log.dat.*{message}"):
        read(content)


def test_one_conversations_rows_cannot_fill_the_memory(read, monkeypatch):
    monkeypatch.setattr(limits, "DIALOG_CHARACTERS", 1000)
    with pytest.raises(BadInput, match="the rows of the conversation 'c'"):
        read("chat,role,text\n" + "c,user,Hello\n" * 100)


def test_excels_cells_come_as_they_were_typed(read):
    start = datetime(2026, 3, 1, 9)
    cells = [4.5, 12.0, "=1+1", True, "a_x000D_\nb"]
    rows = [[7, start + timedelta(seconds=n), "user", cell] for n, cell in enumerate(cells)]
    book = workbook(Log=[["Chat", "Sent at", "From", "Body"], *rows[::-1]])
    for cell in book["Log"]["A"]:
        cell.number_format = "000"
    assert read(saved(book)) == [[("4.5\n12\n=1+1\nTRUE\na\r\nb", "")]]
    assert read.ids == ["007"]


def test_every_sheet_with_a_log_is_read_unless_one_is_named(read):
    sheets = {name: [["chat", "role", "text"], [name, "user", "Hi"]] for name in ("May", "June", "Old")}
    book = workbook(**sheets, Totals=[["month", "chats"], ["May", 1]])
    book["Old"].sheet_state = "hidden"
    assert read(saved(book)) and read.ids == ["May", "June"] and "'Totals'" in read.notes
    assert read(saved(book), sheet="june") and read.ids == ["June"]
    with pytest.raises(BadInput, match="no sheet 'July'.* 'May', 'June', 'Totals'"):
        read(saved(book), sheet="July")


texts = st.text('ab ,;"\r\n\t|é😡', min_size=1, max_size=8).filter(str.strip)
chats = st.lists(st.lists(st.tuples(texts, texts), min_size=1, max_size=3), min_size=1, max_size=4)


@seeded
@given(chats, st.sampled_from(",;\t"), st.randoms())
def test_shuffled_rows_of_any_text_come_back_exactly(read, chats, delimiter, random):
    rows = [
        (f"c{chat}", 2 * turn + side, ("client", "operator")[side], pair[side])
        for chat, turns in enumerate(chats)
        for turn, pair in enumerate(turns)
        for side in (0, 1)
    ]
    random.shuffle(rows)
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([("chat", "seq", "from", "text"), *rows])
    turns = read(text.getvalue())
    assert dict(zip(read.ids, turns, strict=True)) == {f"c{number}": chat for number, chat in enumerate(chats)}
    assert read.ids == list(dict.fromkeys(row[0] for row in rows))
