"""What a column's name says about it.

Each pattern is for the name as :func:`words` gives it. They are left uncompiled, since predicting
imports this module and needs none of them.
"""

import re

from kelm_models.io.table import UNNAMED, plain, without_unit


def words(name: str) -> str:
    """A name in lower case without its unit, and with spaces between its words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[_.\-/,:]", " ", without_unit(name) or name)
    return plain(spaced)


def _any_word(latin: str, chinese: str) -> str:
    return rf"(?<![a-z])({latin})(?![a-z])|{chinese}"


# Rows and subjects
IDENTIFIER = (
    rf"(.* )?(id|uuid|serial)|no|nr|index|idx|#|{UNNAMED} \d+|.*(编号|序号|编码|单号|id号)|"
    r"(row|serial|sample|record|rec|obs|observation|case|run|item) ?(#|no|nr|num|number|names?)|"
    r"row|record|rec|obs"
)
NUMBERING = r".* (no|nr|index|idx|number|num)|.*#"
PERSON = (
    r"(subject|subj|patient|pat|participant|person|volunteer|individual|respondent|animal|mouse|"
    r"rat|speaker|donor|proband|sujet|sujeto|paciente) ?(id|#|no|nr|num|number|code|name)?|"
    r"pid|姓名|(患者|病人|受试者|被试|个体).{0,3}"
)
SPECIMEN = (
    r"(specimen|sample|battery|cell|engine|unit|device|well|core) ?(#|no|nr|number|code|name)?|"
    r"(样品|试样|试件|样本|电池)(号|名称)?"
)

# Targets and codes
CODE = _any_word("codes?|zip|postcode|postal|plz|fips|sku|id", "代码|编码|邮编|编号")
CLASS = _any_word("codes?|class|label|type|category|digit|fault|mode|state", "类别|类型|标签|代码")
COUNT = _any_word("counts?|num|number|n|total", "数量|次数|个数")

# Times
DATE = r"(?<![a-z])(date|datum|timestamp|epoch|unix|yy+mm)|日期|^(day|time|month|时间)$"
BIRTH = _any_word(r"birth\w*|dob|born|bday|geburt\w*", "出生|生日")
ATTRIBUTE = _any_word(
    r"buil[dt]|construct\w*|install\w*|manufactur\w*|mfg|commission\w*|expir\w*|hired?|founded|"
    r"regist\w*|joined|signup|release\w*|launch\w*|renovat\w*|opened",
    "建成|建造|竣工|安装|出厂|投运|入职|成立|注册|到期|有效期",
)
EVENT = (
    r"(the |local |utc )?(date|time|date ?time|time ?stamp|stamp|ts|dt|ds|day|week|month|quarter|"
    rf"period|when|datum|zeit|fecha|data|日期|时间|日期时间|{UNNAMED} \d+|\d+)"
    r"( utc| local| gmt.*)?|"
    r".*(visit|measur|sampl|record|observ|test|order|sale|sold|trad|transaction|invoice|report|log|"
    r"event|reading|inspect|exam|admi|survey|collect|"
    r"采样|检测|测量|记录|交易|试验|观测|就诊).*"
)
ELAPSED = (
    r"((elapsed|test|run|total|cumulative|relative|sim|simulation|decimal) ?)?"
    r"(time|timestamp|elapsed|seconds|secs?|minutes?|hours?|days?|weeks?|months?|date|year|cycles?|"
    r"(time ?)?steps?|period|tick|zeit|temps|tiempo|tijd|czas|время|"
    r"时间|時間|时刻|运行时间|循环次数)"
    r"( (elapsed|in|s|sec|secs|seconds|ms|min|mins|minutes|h|hr|hrs|hours|d|days|no|number|index))*"
)
CALENDAR = (
    r"(.* )?(date|datum|fecha|date ?time|time ?stamp)|time|month|year|fy|fiscal year|period|"
    r".*(日期|时间)|年?月份?|年份|年度"
)
CYCLE = _any_word(
    r"(week|work)? ?days?|dow|weekend|shifts?|seasons?|months?|quarters?|hours?|period|tariff|"
    r"wochentag|schicht",
    "星期|周|班|季|月|时段",
)
_TIME_UNIT = r"(.*[(\[])? ?([mμ]?s|secs?|seconds?|min|h|hrs?|秒)[)\]]?"
_TIME_PARTS = {
    "year": "year|yyyy|yy|yr|jahr|año|ano|année|年|年份",
    "quarter": "quarter|qtr|季度",
    "month": "month|mo|mon|mm|monat|mes|mês|mois|月|月份",
    "week": "week|wk|周",
    "day": "day|dd|dy|tag|dia|día|jour|日|day of month",
    "day_of_year": "doy|jday|yday|day ?of ?year|julian ?day",
    "hour": "hour|hh|hr|stunde|hora|heure|时|小时|hour of day|hour ending",
    "minute": "minute|min|mn|mi|mm|分|分钟",
    "second": "second|sec|ss|秒",
    "hhmm": "hhmm|time|hrmn",
}
_QUANTITY = _any_word(
    r"dose|dosage|temp\w*|age|level|load|speed|pressure|time|days?|cycles?|depth|length|angle|size|"
    r"ratio|content|conc\w*|count|weight|mass|distance|[munkc]?[mgl]|[km]?(pa|hz|v|w)|pct|rpm|x",
    "量|度|率|比|数",
)


def time_part(name: str) -> list[str]:
    """The parts of a date that a column of this name may hold."""
    return [part for part, pattern in _TIME_PARTS.items() if re.fullmatch(pattern, words(name))]


def is_in_time_units(name: str) -> bool:
    """Whether a name, or a cell in a row of units, ends in a unit of time that is not a rate."""
    return bool(re.fullmatch(_TIME_UNIT, plain(name))) and not re.search(r"[(\[].*/", name)


def is_quantity(name: str) -> bool:
    """Whether the name has a unit, or is that of something that is measured or set."""
    return without_unit(name) != name or bool(re.search(_QUANTITY, words(name)))
