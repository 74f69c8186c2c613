"""What a column's name says about it, and which names a user means."""

import fnmatch
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

LISTED_NAMES = 30

_QUANTITIES = (
    "temperature t temp tmp tempc tempf temperatur temperatura température, dewpoint dew dewp, "
    "humidity rh hum humid feuchte luftfeuchte luftfeuchtigkeit humidité humedad, moisture, "
    "pressure pres press baro barometer druck luftdruck pression, light lux illuminance brightness, "
    "power watt watts leistung, energy kwh, voltage volt volts vcc spannung, current amps, frequency freq, "
    "battery bat batt vbat, rssi snr linkquality, depth, level, flow, radiation irradiance, sound noise, "
    "speed windspeed ws wind gust velocity rpm, direction dir winddir wd bearing heading, "
    "rain rainfall precip precipitation, vibration accel acceleration, occupancy occupied motion pir, "
    "ph, conductivity, voc tvoc, co, co2, nox, no2, so2, o3, pm25, pm10"
)
_QUANTITY_OF = {word: group.split()[0] for group in _QUANTITIES.split(",") for word in group.split()}
_WORD = re.compile(r"(?:co2|no2|so2|o3|pm25|pm10)(?!\d)|[^\W\d_]+|\d+")

UNIT = re.compile(
    r"[°ºo] ?[CF]|[Dd]eg ?[CF]?|[CFK%°]|%R?H|W/m[2²]|k?VA|Volts|[µμum]S/cm|mg/[lL]|m[3³]|mmHg|m?L|"
    r"[hk]?Pa|m?bar|psi|inHg|[mkM]?(?:Wh?|V|A|Hz)|lu?x|pp[mb]|dB[mA]?"
    r"|[µμum]g/m[3³]|[mck]?m|ft|feet|m/s|km/h|mph|rpm|[lL]/min|k?g|m?s"
)


def words(name: str) -> str:
    """`airTemp_2` as `air temp 2`."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).casefold()
    return " ".join(_WORD.findall(re.sub(r"pm ?2[._,]5", "pm25", spaced)))


def _named(pattern: str) -> Callable[[str], bool]:
    compiled = re.compile(pattern)
    return lambda name: bool(compiled.fullmatch(words(name)))


is_time = _named(
    r"(?:\w+ )*(?:time|timestamp|datetime|date|zeit|zeitstempel|uhrzeit|datum|fecha|hora|heure)(?: \w+)*"
    r"|ts|epoch|unix|unixtime|last (?:changed|updated)|(?:created|recorded|measured) at"
)
is_elapsed = _named(r"t(?: s| ms| min| h)?|elapsed(?: \w+)?|secs?|seconds|ms|millis|minutes|hours|days")
"""A time only if its numbers run one way."""
is_calendar = _named(r"year|month|week|day|weekday|hour|minute")
is_change_time = _named(r"last (?:changed|updated)")
is_row_number = _named(r"|index|idx|i|n|no|nr|row|slot|sample|step|tick|record|entry id|id|unnamed 0|seq")
is_record_number = _named(r"record|rec nbr|(?:\w+ )?row id|sequence(?: num| number)?")
"""A logger's count, which may repeat or start again."""
is_id = _named(r"(?:\w+ )*(?:id|uuid|mac|serial)|(?:sensor|mote|node|device|station)(?:id| no| number)")
is_coordinate = _named(
    r"(?:\w+ )?(?:lat|latitude|lon|lng|longitude|altitude|elevation|easting|northing)(?: deg| m)?|long|alt"
)
is_label = _named(
    r"(?:sensor|entity|device|station|node|mote|meter|location|site|room|channel|tag|topic|host|series"
    r"|metric|measurement|variable|parameter|field|name|key|tags|probe|model)(?: name)?"
)
"""Its cells may say who took the row's reading."""
is_source = _named(r"sensor|probe|device|node|mote|station|channel")
"""Whole numbers under it that stay or take turns are ids."""
is_measure = _named(r"metric|measurement|variable|parameter|field|quantity|type")
"""Its cells may say what the row's reading is of."""
is_value = _named(r"value|val|state|reading|wert|messwert")
is_unit = _named(r"units?|unit of measurement")
is_remark = _named(
    r"remarks?|notes?|comments?|status|quality|flags?|units?|unit of measurement|protocol|message type"
    r"|(?:coupler (?:at|de)tached|host connected|stopped|end of file|interval change|button \w+)(?: lgr .*)?"
)


def is_only_time(name: str) -> bool:
    """A name that can be nothing but a time or a part of one, as `response time` can."""
    return (is_time(name) and " " not in words(name)) or is_calendar(name)


def quantity(name: str) -> str:
    """The last quantity that the name mentions, or nothing."""
    return next((_QUANTITY_OF[word] for word in reversed(words(name).split()) if word in _QUANTITY_OF), "")


def unit(name: str) -> str:
    """The unit in `Water Temp, °C`, `depth [m]` or `load_kW`, or nothing."""
    name = unicodedata.normalize("NFKC", name)
    marked = re.findall(r"[(\[,] ?([^(\[,)\]]+)", name) + re.findall(r"[_ ]([^_ ]{2,})$", name)
    marked += re.findall(r"temperature_([CF])$", name)  # as rtl_433 writes it; temp_C may be the third probe
    return next((text.strip() for text in marked if UNIT.fullmatch(text.strip())), "")


def plain_unit(text: str) -> str:
    """One spelling for each scale of temperature."""
    return re.sub(r"^(?:[°ºo]|[Dd]eg)? ?([CF])$", r"°\1", text)


def distinct(names: Iterable[str]) -> list[str]:
    """The names, with a number after each repeat."""
    seen: Counter[str] = Counter()
    result = []
    for name in names:
        candidate = name
        while seen[candidate]:
            seen[name] += 1
            candidate = f"{name} ({seen[name]})"
        seen[candidate] += 1
        result.append(candidate)
    return result


def listing(names: Sequence[str]) -> str:
    """Names for a message: quoted, and not too many."""
    shown = ", ".join(repr(name[:80]) for name in names[:LISTED_NAMES])
    return shown + (f" and {len(names) - LISTED_NAMES:,} more" if len(names) > LISTED_NAMES else "")


def split(text: str, known: Sequence[str]) -> list[str]:
    """The items of `A,B`. A comma inside quotes, or inside a `known` name, separates nothing."""
    with_commas = sorted((name for name in known if "," in name), key=len, reverse=True)
    whole = "".join(r"[\s_,]*".join(map(re.escape, _plain(name))) + "|" for name in with_commas)
    items = re.findall(rf'(?i)\s*({whole}"[^"]*"|[^,]+)\s*(?:,|$)', text)
    return [re.sub('^"(.*)"$', r"\1", item.strip()) for item in items if item.strip()]


def matching(wanted: str, names: Sequence[str]) -> list[str]:
    """What `wanted` means: a name in any case or spacing, a pattern with `*`, or words of one name."""
    if wanted in names:
        return [wanted]
    plain = _plain(wanted)
    if "*" in wanted:
        return [name for name in names if fnmatch.fnmatchcase(name.casefold(), wanted.casefold())]
    found = [name for name in names if _plain(name) == plain]
    found = found or [name for name in names if f" {words(wanted)} " in f" {words(name)} "]
    return found if len(found) == 1 else []


def _plain(name: str) -> str:
    return re.sub(r"[\s_,]", "", name).casefold()
