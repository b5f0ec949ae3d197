"""Rewrites that cut a text into lines, sentences or words. They need no model of a language.

They get the text between `START` and `END`, with its protected spans marked, and leave each segment
between those two marks. What they leave outside is a gap, which the model does not read.
"""

from collections.abc import Sequence

from kseq2seq.text.alphabet import Marks
from kseq2seq.text.patterns import CASED, LOWER, SPACE, UPPER, letter_class, silent_marks
from kseq2seq.text.pipeline import CLOSE, END, MARKS, OPEN, PROTECTED, START, Rewrites

_MAYBE = "\ufde5"
_CUT = END + START

_STOPS = ".!?…।؟~。！？"
_QUOTES = '"“”„«»「」『』'
_CASELESS = "\u0590-\u1dff\u3040-\ud7a3"
"""Roughly, the letters of the scripts without capitals."""

_EMOJI = "☀-➿\U0001f000-\U0001faff\u200d\ufe0f"
_KOREAN_ENDINGS = "다요어아야해네까래니봐줘자죠워파"

_TITLES = "Mr|Mrs|Ms|Dr|Prof|St|Mt|Jr|Sr|vs|Mme|Mlle|Nr|bzw|ca"
_ABBREVIATION = f"[A-HJ-Za-zÀ-ÞА-я]|{_TITLES}|{_TITLES.upper()}|{_TITLES.lower()}"
"""Words whose full stop ends no sentence: an initial, the end of "e.g", or a title."""

LINES: Rewrites = [("\n", f"{END}\n{START}")]

ORDINAL = "0"
"""Among the words that a full stop may follow, this stands for any number of one or two digits."""

_SENTENCE_ENDS: Rewrites = [
    # A stop outside the protected spans may end a sentence, together with what closes after it.
    (f"{PROTECTED}|[{_STOPS}]+(?:[\"'”’»)\\]」』）]| »)*", rf"\0{_MAYBE}"),
    # So may ㅋㅋ, or an emoji after a Korean verb or before a capital.
    (f"{PROTECTED}|[ㄱ-ㅣ]{{2,}}|[{_KOREAN_ENDINGS}] ?[{_EMOJI}]+", rf"\0{_MAYBE}"),
    (f"({PROTECTED})|([{_EMOJI}])( [{UPPER}])", rf"\1\2{_MAYBE}\3"),
    (f"{_MAYBE}+", _MAYBE),
    (f"({CLOSE}){_MAYBE}|{_MAYBE}({END})", r"\1\2"),
    # It does so before a space, an emoji or a tag.
    (f"{_MAYBE}([^0-9,;:{CASED}{_CASELESS}{MARKS}]|{OPEN}<)", rf"{_CUT}\1"),
    # People also leave the space out. That is plain unless a full stop precedes a small letter.
    (f"([!?…~。！？][」』）”]?|\\.\\.|[{_CASELESS}]\\.){_MAYBE}", rf"\1{_CUT}"),
    (f"([{LOWER}]{{2}}\\.){_MAYBE}([{UPPER}])", rf"\1{_CUT}\2"),
    (_MAYBE, ""),
    # It does not after an abbreviation, after an ordinal, or where a quotation's sentence goes on.
    (f"([^{CASED}'’&-](?:{_ABBREVIATION})\\.){_CUT}", r"\1"),
    (f"([0-9]{CLOSE}?\\.){_CUT}( {OPEN}?[0-9{LOWER}])", r"\1\2"),
    (f"([\"'”’»)\\]]){_CUT}( [{LOWER}]| [하라]고)", r"\1\2"),
]


def sentences(inner_stops: Sequence[str] = ()) -> Rewrites:
    """Each sentence is a segment. None ends at a full stop after one of the `inner_stops`."""
    words = "|".join(f"[0-9]{{1,2}}{CLOSE}?" if word == ORDINAL else word for word in inner_stops)
    goes_on = [(f"([ ({START}]{OPEN}?(?:{words})\\.){_CUT} ", r"\1 ")] if words else []
    return [*_SENTENCE_ENDS, *goes_on, *LINES]


def words(letters: str, marks: Marks, phrase_words: int, alone: str) -> Rewrites:
    """Each word is a segment, and so is each match of `alone` between the words.

    A text that is just a phrase, of at most `phrase_words` words, is one segment.
    """
    first, inside, last = (f"[{letter_class(each) or END}]" for each in marks[:3])
    run = f"(?:\\$?[0-9](?:[.,:/][0-9])*%?|[{letters}])+"
    word = f"{first}{{0,3}}{run}(?:{inside}{run})*{last}{{0,3}}"
    phrase = f"^{word}(?: {word}){{1,{phrase_words - 1}}}$|" if phrase_words > 1 else ""
    return [
        (f"[{START}{END}]", ""),
        (f"({PROTECTED})|({phrase}{word}|{alone})", rf"\1{START}\2{END}"),
        (START + END, ""),
    ]


def pronounced(letters: str, marks: Marks, phrase_words: int, gap: str) -> Rewrites:
    """Each word is a segment, for a model of sounds. Only `gap` or a line break separates two.

    What is neither a word nor silent, such as a word in another script, is a segment too.
    """
    foreign = f"[^\n{SPACE}{MARKS}0-9{letters}{silent_marks()}]+"
    alone = f"[{letter_class(marks.alone)}]|{foreign}" if marks.alone else foreign
    return [
        *words(letters, marks, phrase_words, alone),
        (f"({PROTECTED}|{START}[^{END}]*{END})|[^\n]", r"\1"),
        (f"([{CLOSE}{END}])([{OPEN}{START}])", rf"\1{gap}\2"),
    ]


def without_ends(characters: str) -> Rewrites:
    """Moves spaces and these characters out of both ends of each segment."""
    outer = f"\n{SPACE}{characters}"
    inner = f"[^{END}]*[^{END}{outer}]"
    return [(f"{START}([{outer}]*)({inner})?([{outer}]*){END}", rf"\1{START}\2{END}\3")]


def without_decoration(decoration: str, stop_is_added: bool) -> Rewrites:
    """Moves out of each segment what stands around its sentence: emoji, bullets, tags or quotes."""
    tags = f"(?: ?{OPEN}(?:<|\\([&_])[^{CLOSE}]*{CLOSE} ?){{1,8}}"  # Or an accelerator: (&O)
    unquoted = f"[^{_QUOTES}{END}]*"
    rewrites = [
        *without_ends(decoration),
        (f"{START}({tags}|-+ )", rf"\1{START}"),
        (f"({tags}(?::|\\.\\.\\.)?){END}", rf"{END}\1"),
        # The accelerator of "Save &As" or "E&xit" goes to the first letter of the output.
        # An entity, such as &apos;, is none.
        (f"{START}([^&{MARKS}]* |[A-Z])&([A-Za-z][a-z]+[^a-z;])", rf"&{START}\1\2"),
        (f"{START}([{_QUOTES}]?)({unquoted})([{_QUOTES}]?){END}", rf"\1{START}\2{END}\3"),
        (f"([!?])([!?]{{1,20}}){END}", rf"\1{END}\2"),
    ]
    if stop_is_added:  # Then any other ending may give way to a full stop.
        ending = rf"\.{{2,20}}|[,:;]|[{decoration}]\."
        rewrites.append((f"({ending}){END}", rf"{END}\1"))
    # Outputs need a space between them, even if their sources had none.
    return [*rewrites, *without_ends(decoration), (START + END, ""), (_CUT, f"{END} {START}")]
