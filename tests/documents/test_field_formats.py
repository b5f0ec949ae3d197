"""What translators, linguists and speech engineers have: workbooks, XLIFF, gettext and more."""

import gzip
import json

import pytest
from toys import ROOT

import kseq2seq as ks

INPUTS = ROOT / "tests" / "inputs"
KETTLE, LID = ("The kettle is empty.", "Der Kessel ist leer."), ("Lid", "Deckel")
BUTTON = [("Press the button", "Taste drücken"), ("Trees", "Bäume")]
WORDS = ["blick", "florp", "meska", "meska", "twindle"]
ARPABET = ["B L IH K", "F L AO R P", "M EH S K AH", "M IY S K AH", "T W IH N D AH L"]
IPA = ["b l ɪ k", "f l ɔ ɹ p", "m ɛ s k ə", "m iː s k ə", "t w ɪ n d ə l"]
EXPECTED = {
    "catalogue.po": [KETTLE, ("Pour %s cups, please.", "Bitte %s Tassen eingießen."), LID],
    "new_flags.po": [("Open %s", "Ouvrir %s")],
    "comment_no_space.po": [("Open", "Ouvrir")],
    "escapes.po": [("Summer", "Été"), ("Bell\a", "Cloche!")],
    "units.xlf": [KETTLE, LID],
    "angular.xlf": [
        (
            "Hello {{ name }}, you have {{ n }} messages.",
            "Bonjour {{ name }}, vous avez {{ n }} messages.",
        ),
        ("Delete %s?", "Supprimer %s ?"),
    ],
    "entity_code.tmx": [("Tom\xa0Lee & Ann", "10\xa0mètres d'eau")],
    "code_point.xlf": [("A cat.", "Un chat."), ("A dog.", "Un chien."), ("a b c", "d e")],
    "deleted.xlf": [("The cat sleeps.", "Le chat dort.")],
    "two_variants.tmx": [("Open", "Ouvrir"), ("Shut", "Fermer"), ("Shut", "Clore")],
    "line_break.tmx": BUTTON,
    "utf16_two_regions.tmx": BUTTON,
    "treebank.conllu": [("Chats", "chat"), ("de", "de"), ("le", "le"), ("port", "port")],
    "lexiconp_tab.txt": list(zip(WORDS, ARPABET, strict=True)),
    "lexiconp_spaces.txt": list(zip(WORDS, ARPABET, strict=True)),
    "probabilities.dict": list(zip(WORDS, IPA, strict=True)),
    "lexiconp_pinyin.txt": [
        ("中国", "zh ong1 g uo2"),
        ("商场", "sh ang1 ch ang3"),
        ("想象", "x iang3 x iang4"),
    ],
    "mfa_mixed.dict": [
        ("about", "ə b aw t"),
        ("cats", "k æ t s"),
        ("dogs", "d ɑ ɡ z"),
        ("fish", "f ɪ ʃ"),
        ("birds", "b ɝ d z"),
    ],
    "slashes.txt": list(zip(WORDS, ["blɪk", "flɔɹp", "ˈmɛskə", "ˈmiskə", "ˈtwɪndəl"], strict=True)),
    "anki_multiline.txt": [
        ("der Hund", "the dog noun masculine"),
        ("die Katze", "the cat noun feminine"),
        ("das Haus", "the house noun neuter"),
    ],
    "anki_deck_column.txt": [
        ("Hund", "dog"),
        ("Katze", "cat"),
        ("Haus", "house"),
        ("Baum", "tree"),
    ],
    "pandas_split.json": [("cat", "Katze"), ("dog", "Hund")],
    "messages.jsonl": [
        ("Is the shop open?", "Until six."),
        ("Any rye bread left?", "Two loaves."),
        ("Do you deliver?", "On Fridays."),
    ],
    "weight_zero.jsonl": [("Are you sure?", "No, it is Lima.")],
    "rejected_first.jsonl": [("Capital of Peru?", "Lima.")],
    "prompt_completion.jsonl": [("Capital of Peru?", "Lima.")],
    "triple_bar_commas.txt": [
        ("ja , die Lampe ist neu .", "the lamp is indeed new ."),
        ("nein , der Zug wartet .", "the train is in fact waiting ."),
        ("wir kochen Reis .", "well , we cook rice ."),
    ],
}


@pytest.mark.parametrize(("name", "pairs"), EXPECTED.items(), ids=EXPECTED)
def test_a_file_is_read_plain_zipped_streamed_and_the_other_way_round(write, name, pairs):
    corpus = ks.read_table(INPUTS / name)
    assert list(corpus) == pairs
    assert list(ks.stream_table(INPUTS / name)) == pairs
    assert ks.read_table(write(f"{name}.gz", gzip.compress((INPUTS / name).read_bytes()))) == corpus
    assert ks.read_table(INPUTS / name, columns=corpus.reading["columns"][::-1]) == corpus.swap()


@pytest.mark.parametrize("name", ["catalogue.po", "units.xlf", "treebank.conllu", "sheets.xlsx"])
def test_the_content_tells_the_format_where_the_name_does_not(write, name):
    path = INPUTS / name
    assert ks.read_table(write("pairs", path.read_bytes())) == ks.read_table(path)


@pytest.mark.parametrize("read", [ks.read_table, ks.stream_table])
@pytest.mark.parametrize(
    ("name", "target"), [("catalogue.po", "de"), ("units.xlf", "de"), ("two_variants.tmx", "fr")]
)
def test_a_translators_file_names_its_languages(read, name, target):
    pairs = read(INPUTS / name)
    assert pairs.swap().reading["languages"] == [target, "en"]
    assert pairs.reading["languages"] == ["en", target]
    assert read(INPUTS / name, columns=(1, 0)).reading["languages"] == [target, "en"]


@pytest.mark.parametrize(
    ("header", "languages"),
    [
        (r"Language: pt_BR\nX-Source-Language: ko\n", ["ko", "pt_BR"]),
        (r"Language: \n", None),
        (r"Language: Brazilian Portuguese\n", None),
    ],
)
def test_languages_are_kept_only_if_both_are_codes(write, header, languages):
    path = write("a.po", f'msgid ""\nmsgstr "{header}"\n\nmsgid "a"\nmsgstr "b"\n')
    assert ks.read_table(path).reading.get("languages") == languages
    unnamed = (INPUTS / "units.xlf").read_text("utf-8").replace(' target-language="de"', "")
    assert "languages" not in ks.read_table(write("a.xlf", unnamed)).reading


def test_anki_names_its_separator_and_its_columns(write):
    top = "#separator:Semicolon\n#html:true\n#guid column:1\n#columns:Id;Front;Back\n"
    path = write("a.txt", top + 'x1;"salt &amp; oil[sound:a.mp3]";<b>S</b>alz<br>Öl\n')
    assert list(ks.read_table(path)) == [("salt & oil", "Salz Öl")]
    assert ks.read_table(path, columns=("back", "front")) == ks.read_table(path).swap()


def test_quotes_beside_a_triple_bar_are_text():
    corpus = ks.read_table(INPUTS / "triple_bar.txt")
    assert (len(corpus), corpus[2]) == (4, ('" gut " , sagte er .', '" good " , he said .'))


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
def test_a_workbook_gives_the_values_of_its_longest_visible_sheet(suffix):
    """Its sheets are a cover, a title in A1 with pairs from B3 on, and a longer, hidden one."""
    corpus = ks.read_table(INPUTS / f"sheets.{suffix}")
    assert list(corpus) == [
        LID,
        ("three", "3"),
        ("a tenth", "0.1"),
        ("5 January", "2024-01-05"),
        ("true", "TRUE"),
        ("agent", "007"),
        ("Kettle", ""),
    ]
    assert list(corpus.lines) == [4, 5, 6, 7, 8, 9, 11]
    assert corpus.reading["column_names"] == ["source", "target"]
    [note] = corpus.notes
    assert "'Pairs', was read, and not 'Cover'." in note


def test_a_merged_value_counts_for_each_of_its_rows():
    corpus = ks.read_table(INPUTS / "merged_answer.xlsx")
    assert corpus.targets == ["Nine to five."] * 3 + ["In Lima."]


def test_a_hidden_column_is_read_only_if_it_is_chosen():
    path = INPUTS / "hidden_column.xlsx"
    with pytest.raises(ValueError, match="'Old French' is hidden.*2: 'French'.*`columns="):
        ks.read_table(path)
    assert ks.read_table(path, columns=("english", "french")).targets == ["Ouvrir", "Fermer"]
    assert ks.read_table(path, columns=(0, 1)).targets == ["Ovrir", "Clore"]


def xliff(units, version="1.2"):
    namespace = f'xmlns="urn:oasis:names:tc:xliff:document:{version}"'
    if version == "2.0":
        return f'<xliff {namespace} srcLang="en" trgLang="de"><file id="f">{units}</file></xliff>'
    languages = 'source-language="en" target-language="de"'
    return f"<xliff {namespace}><file {languages}><header/><body>{units}</body></file></xliff>"


def test_xliff_1_gives_translated_segments_without_codes_or_suggestions(write):
    suggestion = "<alt-trans><source>Lids</source><target>Hauben</target></alt-trans>"
    units = f"""
    <trans-unit><source>Lid</source><target>Deckel</target>{suggestion}<note>x</note></trans-unit>
    <trans-unit><source>Cup</source>{suggestion}</trans-unit>
    <trans-unit><source>Pot</source><target state="new">Pot</target></trans-unit>
    <group translate="no"><trans-unit><source>a</source><target>a</target></trans-unit></group>
    <trans-unit><source><g id="1">Salt</g><x ctype="lb"/>and o<!-- c -->i<?tool x?>l</source>
      <target><bpt>&lt;b></bpt>Salz<ept>&lt;/b></ept> <x ctype="lb"/>und Öl</target></trans-unit>
    <trans-unit><source>Go. Run.</source>
      <seg-source><mrk mtype="seg" mid="1">Go.</mrk> <mrk mtype="seg" mid="2">Run.</mrk>
      </seg-source><target><mrk mtype="seg" mid="1"/><mrk mtype="seg" mid="2">Lauf.</mrk></target>
    </trans-unit>"""
    corpus = ks.read_table(write("a.sdlxliff", xliff(units)))
    assert list(corpus) == [LID, ("Salt and oil", "Salz und Öl"), ("Run.", "Lauf.")]
    assert corpus.reading["column_names"] == ["en", "de"]
    assert ["left out: 4." in note for note in corpus.notes] == [True]


def test_xliff_2_gives_a_pair_for_each_translated_segment(write):
    units = """<unit id="1"><originalData><data id="d">&lt;br/></data></originalData>
    <segment><source><pc id="1">Lid</pc></source><target>Deckel<ph id="2"/></target></segment>
    <ignorable><source> </source></ignorable>
    <segment><source>Cup</source></segment>
    <segment state="initial"><source>Pot</source><target>Pot</target></segment>
    <segment><source>Press the<ph dataRef="d"/>button</source>
      <target>Taste<ph subType="xlf:lb"/>drücken</target></segment></unit>"""
    assert list(ks.read_table(write("a.xliff", xliff(units, "2.0")))) == [LID, BUTTON[0]]


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ('<ph equiv="INTERPOLATION" disp="{{ n }}"/>', "{{ n }}"),
        ('<ph dataRef="d" disp="[count]"/>', "{0}"),
        ('<x ctype="x-b" equiv-text="&lt;b>"/>', ""),
        ('<ph>&lt;img alt="<sub>A lid</sub>"></ph>', ""),
        (r"<ph>{\pict}</ph>", ""),
        ("<bpt>**</bpt>", ""),
        ('<cp hex="0001"/>', ""),
    ],
)
def test_a_code_gives_text_unless_it_is_formatting(write, code, text):
    units = f"""<unit><originalData><data id="d">{{0}}</data></originalData>
    <segment><source>a{code}b</source><target>c</target></segment></unit>"""
    assert ks.read_table(write("a.xlf", xliff(units, "2.0"))).sources == [f"a{text}b"]


@pytest.mark.parametrize(("name", "count"), [("needs_translation", 4), ("initial_default", 2)])
def test_unfinished_targets_are_left_out_and_counted(name, count):
    with pytest.raises(ValueError, match=f"holds no pairs.*left out: {count}"):
        ks.read_table(INPUTS / f"{name}.xlf")


def test_a_catalogues_header_in_xliff_is_no_pair():
    corpus = ks.read_table(INPUTS / "po_header.xlf")
    assert list(corpus) == [("Open", "Ouvrir")]
    assert "left out: 1." in corpus.notes[0]


def test_a_finished_target_may_be_a_copy_or_have_begun_as_a_suggestion(write):
    states = ["", 'state="final"', 'state="translated" state-qualifier="mt-suggestion"']
    units = (f"<trans-unit><source>OK</source><target {s}>OK</target></trans-unit>" for s in states)
    assert list(ks.read_table(write("a.xlf", xliff("".join(units))))) == [("OK", "OK")] * 3


def test_regions_are_joined_unless_one_is_named_or_translates_the_other(write):
    path = INPUTS / "utf16_two_regions.tmx"
    assert "joins en-us and en-gb" in ks.read_table(path).notes[0]
    assert list(ks.read_table(path, columns=("en", "de"))) == BUTTON
    assert ks.read_table(path, columns=("en-GB", "de")).sources == ["", "Trees"]
    unit = '<tuv xml:lang="en-US"><seg>color</seg></tuv><tuv xml:lang="en-GB"><seg>colour</seg>'
    both = write("a.tmx", f"<tmx><body><tu>{unit}</tuv></tu></body></tmx>")
    assert list(ks.read_table(both)) == [("color", "colour")]


def test_xml_declares_its_encoding_and_the_option_overrules_it(write):
    text = (INPUTS / "line_break.tmx").read_text("utf-8")
    assert list(ks.read_table(write("a.tmx", text.replace("utf-8", "cp1252"), "cp1252"))) == BUTTON
    mislabelled = write("b.tmx", text, "cp1252")
    with pytest.raises(ValueError, match=r"b\.tmx, line \d: not valid XML.*`encoding`"):
        ks.read_table(mislabelled)
    assert list(ks.read_table(mislabelled, encoding="cp1252")) == BUTTON


def test_a_catalogue_gives_only_finished_translations(write):
    text = (
        'msgctxt "pot"\nmsgid "Lid"\nmsgstr "Deckel"\n\n#, fuzzy\nmsgid "Cup"\nmsgstr "Kappe"\n\n'
        'msgid "Pot"\nmsgstr ""\n\nmsgid "Say \\"a\\".\\n"\nmsgstr "Sag\u2028a."\n\n'
        '#~ msgid "Old"\n#~ msgstr "Alt"\n'
    )
    corpus = ks.read_table(write("a.po", text))
    assert list(corpus) == [LID, ('Say "a".', "Sag a.")]
    assert ["left out: 2." in note for note in corpus.notes] == [True]


@pytest.mark.parametrize("flags", ["#,fuzzy", "#= fuzzy", "#, fuzzy\n#= c-format"])
def test_every_way_to_mark_an_entry_as_fuzzy(write, flags):
    text = f'{flags}\nmsgid "Cup"\nmsgstr "Kappe"\n\n{flags}\n#~ msgid "Old"\n#~ msgstr "Alt"\n\n'
    text += '#:a.c:1\nmsgid "C:\\\\101"\nmsgstr "\\042a\\042"\n#the end\n'
    assert list(ks.read_table(write("a.po", text))) == [("C:\\101", '"a"')]


def test_a_catalogue_in_another_encoding_is_read_as_its_refusal_advises():
    with pytest.raises(ValueError, match=r"latin1\.po, line 7.*`encoding`.*cp1252"):
        ks.read_table(INPUTS / "latin1.po")
    assert list(ks.read_table(INPUTS / "latin1.po", encoding="cp1252")) == [("Summer", "Été")]


@pytest.mark.parametrize(
    ("rule", "forms", "targets"),
    [
        ("(n != 1)", ["one", "other"], ["one", "other"]),
        ("0", ["any"], ["any", "any"]),
        ("n==0 ? 0 : n==1 ? 1 : n==2 ? 2 : 3", ["zero", "one", "two", "few"], ["one", "few"]),
    ],
)
def test_plurals_follow_the_catalogues_rule(write, rule, forms, targets):
    text = f'msgid ""\nmsgstr "Plural-Forms: nplurals={len(forms)}; plural={rule};\\n"\n\n'
    text += 'msgid "cup"\nmsgid_plural "cups"\n'
    text += "".join(f'msgstr[{index}] "{form}"\n' for index, form in enumerate(forms))
    assert ks.read_table(write("a.po", text)) == ks.Corpus(["cup", "cups"], targets)


def test_a_treebanks_empty_nodes_underscores_and_features(write):
    rows = ["1 Cats cat N _ Case=Nom|Number=Plur", "1.1 go go V _ _", "2 _ _ X _ _", "3 x _ X _ _"]
    path = write("a.conllu", "".join(f"{row} 0 dep _ _\n" for row in rows).replace(" ", "\t"))
    assert list(ks.read_table(path)) == [("Cats", "cat"), ("_", "_"), ("x", "")]
    inflection = ks.read_table(path, columns=("lemma", "form"), features="feats")
    assert inflection[0] == ("cat\tCase=Nom;Number=Plur", "Cats")


@pytest.mark.parametrize(
    "text",
    [
        "blick [BLICK] B L IH K\nflorp   []  0.5  F L AO R P\n",
        "blick\t[BLICK]\tB L IH K\nflorp\t[]\tF L AO R P\n",
        "blick 1 B L IH K\nflorp 1e-05 F L AO R P\n",
        "blick\t1\tB L IH K\nflorp\t0.5\tF L AO R P\n",
        "blick\t1.0 B L IH K\nflorp\t.5 F L AO R P\n",
        "word\tprobability\tphones\nblick\t1.0\tB L IH K\nflorp\t0.5\tF L AO R P\n",
    ],
)
def test_what_stands_between_a_word_and_its_phones_is_dropped(write, text):
    assert ks.read_table(write("a.dict", text)) == ks.Corpus(WORDS[:2], ARPABET[:2])


@pytest.mark.parametrize("delimiter", [None, " "])
def test_phones_may_carry_tones(delimiter):
    corpus = ks.read_table(INPUTS / "long_phones.txt", delimiter=delimiter)
    assert (len(corpus), corpus[0], corpus[2]) == (6, ("bam", "b a_T0 m2"), ("lua", "l ua_T1"))


def test_phones_of_any_spelling_are_read_after_a_probability_or_with_a_space_as_delimiter(write):
    pairs = [("想象", "x iang x iang"), ("双", "sh uang")]
    for between, delimiter in [(" 1.0\t", None), (" 0.5 ", None), (" ", " ")]:
        path = write("a.txt", "\n".join(map(between.join, pairs)))
        assert list(ks.read_table(path, delimiter=delimiter)) == pairs
    columns = write("b.txt", 'cat Katze noun\n"to go" gehen verb\n')
    assert ks.read_table(columns, delimiter=" ").targets == ["Katze", "gehen"]


def test_what_only_resembles_a_dictionarys_marks_is_kept(write):
    entries = "blick\t1.0\tB L IH K\n" * 200 + "new florp\t0.5\tN UW F L AO R P\n"
    assert ks.read_table(write("a.dict", entries), columns=(0, 2)).sources[-1] == "new florp"
    assert ks.read_table(write("a.dict", entries)).sources[-1] == "new florp"
    assert ks.read_table(write("b.dict", "blick b l I k\nrota 4 o t a\n"))[1] == ("rota", "4 o t a")
    assert ks.read_table(write("a.tsv", "digits\t/[0-9]+/\n")).targets == ["/[0-9]+/"]


@pytest.mark.parametrize(
    ("key", "role", "text", "user", "bot"),
    [
        ("messages", "role", "content", "user", "assistant"),
        ("conversations", "from", "value", "human", "gpt"),
    ],
)
def test_each_answered_turn_of_a_chat_is_a_pair(write, key, role, text, user, bot):
    parts = [{"type": "image_url"}, {"type": "text", "text": "And this?"}]
    turns = [("system", "Be brief."), (bot, "Welcome."), (user, "Hi."), (user, "Open?")]
    turns += [(bot, None), ("tool", "18:00"), (bot, "Yes."), (user, parts), (bot, "Rye.")]
    messages = [{role: speaker, text: said} for speaker, said in [*turns, (user, "Bye.")]]
    chat, pairs = {"id": 1, key: messages}, [("Hi. Open?", "Yes."), ("And this?", "Rye.")]
    for name, value in [("a.jsonl", chat), ("a.json", chat), ("b.json", [chat])]:
        assert list(ks.read_table(write(name, json.dumps(value)))) == pairs
    own_pair = write("c.jsonl", json.dumps(chat | {"prompt": "a", "response": "b"}))
    assert list(ks.read_table(own_pair)) == [("a", "b")]


ASKED = {"role": "user", "content": "Peru?"}
GOOD, BAD = ({"role": "assistant", "content": city} for city in ("Lima.", "Quito."))


@pytest.mark.parametrize(
    "records",
    [
        [{"prompt": "Peru?", "rejected": "Quito.", "chosen": "Lima."}],
        [{"prompt": "Peru?", "rejected": [BAD], "chosen": [GOOD]}],
        [{"prompt": [ASKED], "rejected": [BAD], "chosen": [GOOD]}],
        [{"prompt": "Peru?", "rejected": [ASKED, BAD], "chosen": [ASKED, GOOD]}],
        [{"messages": [ASKED], "rejected": BAD, "chosen": GOOD}],
        [{"messages": [ASKED | {"weight": 0}, BAD | {"weight": 0.0}, GOOD]}],
        [{"prompt": [ASKED], "completion": [m], "label": m is GOOD} for m in (BAD, GOOD)],
        [{"prompt": "Peru?", "completion": m["content"], "label": m is GOOD} for m in (BAD, GOOD)],
    ],
)
def test_an_answer_that_is_marked_as_bad_is_left_out(write, records):
    path = write("a.jsonl", "\n".join(map(json.dumps, records)))
    assert list(ks.read_table(path)) == [("Peru?", "Lima.")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xlsx", b"PK\x03\x04", "cannot be read as a workbook.*CSV in UTF-8"),
        ("a.po", 'msgid "a"\nmsgstr "b"\noops\n', "as a gettext catalogue.*line 3.*msgcat"),
        ("a.pot", 'msgid "a"\nmsgstr ""\n', "holds no pairs.*untranslated"),
        ("a.xlf", xliff("<trans-unit><source>a</source></trans-unit>"), "holds no pairs"),
        ("a.xlf", "", "not valid XML"),
        ("a.conllu", "# text\n1 Cats cat\n", "line 2: 1 cells where CoNLL-U has 10"),
        ("a.jsonl", '[{"role": "user", "content": "a"}]\n["a", "b"]\n', "line 2: not a chat"),
        ("a.jsonl", '{"chat": [{"from": "Ann", "value": "a"}]}', "line 1: the role 'ann' is"),
        ("a.dict", "blick\t1.0\tB L IH K\n" * 3 + "florp\t1.0\tF L\tAO\n", "line 4: 3 cells"),
    ],
)
def test_bad_files(write, name, content, message):
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        ks.read_table(write(name, content))
