"""Pieces of the Go templates in which Prometheus writes an alert's text.

Names of models and slices reach that text through `$labels`, so they are never read as templates.
"""

from collections.abc import Iterable, Mapping

_MOST_CLASSES = 3  # that one alert describes

MODEL = "{{ $labels.model }}"
CLASS = "{{ $labels.class }}"
WINDOW = "{{ $labels.window }}"
REASON = "{{ $labels.reason }}"
TARGET_LABEL = "{{ $labels.target_label }}"
VALUE_AS_PERCENTAGE = "{{ $value | humanizePercentage }}"
VALUE_AS_COUNT = '{{ $value | printf "%.0f" }}'
VALUE_AS_DURATION = "{{ $value | humanizeDuration }}"

# For the body of a `lookup`.
FOUND_WINDOW = "{{ .Labels.window }}"
FOUND_CAUSE = "{{ .Labels.cause }}"
FOUND_AS_TIME = "{{ .Value | humanizeTimestamp }}"
FOUND_AS_PERCENTAGE = "{{ .Value | humanizePercentage }}"
FOUND_AS_COUNT = '{{ .Value | printf "%.0f" }}'


def literal(text: str) -> str:
    """A template that gives this text."""
    return text.replace("{", '{{ "{" }}')


def with_added_labels(template: str, labels: Iterable[str]) -> str:
    """Says which labels the rule adds. In vmalert, `$labels` has those besides the series' own."""
    pattern = "|".join(["alertname", "alertgroup", *labels])
    return ('{{ $added := "^(' + pattern + ')$" }}') * ("$added" in template) + template


def percentage(share: float) -> str:
    return f"{share * 100:.6g}%"


def lookup(name: str, body: str, *, otherwise: str = "") -> str:
    """`body` for each series of `name` that has the alert's labels, in the order of windows."""
    rest = "{{ else }}" + otherwise if otherwise else ""
    return _find(name, order="window") + "{{ range $found }}" + body + rest + "{{ end }}"


def each_class(name: str, body: str, *, only: str = "") -> str:
    """`body` for the first few classes in `name` that pass `only`, as if each were the alert."""
    most = str(_MOST_CLASSES)
    rebind = "{{ $labels := .Labels }}{{ $value := .Value }}{{ if $i }} {{ end }}"
    shown = "{{ if lt $i " + most + " }}" + rebind + body + "{{ end }}"
    count = "{{ if gt (len $found) " + most + " }} Classes affected: {{ len $found }}.{{ end }}"
    loop = "{{ range $i, $_ := $found }}" + shown + "{{ end }}"
    return _find(name, order="class", only=only) + loop + count


def choose(subject: str, texts: Mapping[str, str]) -> str:
    """The text for the value of `subject`, such as `$labels.reason`."""
    return "".join(
        "{{ if eq " + subject + ' "' + value + '" }}' + text + "{{ end }}"
        for value, text in texts.items()
    )


def labels_other_than(known: Iterable[str]) -> str:
    """The alert's other labels, each as ` name="value"`."""
    return _each_label_but(known, ' {{ $name }}={{ printf "%q" $text }}')


def _find(name: str, *, order: str, only: str = "") -> str:
    """Sets `$found` to the series of `name` that have the alert's labels."""
    matchers = _each_label_but([], '{{ $same = printf "%s%s=%q," $same $name $text }}')
    found = 'printf "' + name + "{%s}" + only + '" $same | query | sortByLabel "' + order + '"'
    return '{{ $same := "" }}' + matchers + "{{ $found := " + found + " }}"


def _each_label_but(skipped: Iterable[str], body: str) -> str:
    pattern = "|".join(["__name__", *skipped])
    condition = '{{ if not (or (match $added $name) (match "^(' + pattern + ')$" $name)) }}'
    return "{{ range $name, $text := $labels }}" + condition + body + "{{ end }}{{ end }}"
