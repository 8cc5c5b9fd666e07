package limit

import (
	"strings"
	"testing"
)

func TestOnlyADirectiveIsChargedForItsTags(t *testing.T) {
	rest := " ! " + strings.Repeat("x", 500) + "\n--- [" + strings.Repeat("!a b,", 40) + "]"
	wide := strings.Join(strings.Split("%TAG"+rest, ""), "\x00") + "\x00"
	for name, c := range map[string]struct {
		text    string
		refused bool
	}{
		"in a script":            {`a: 'html.replace("%TAG%", x)` + rest, false},
		"in a line":              {"a: the %TAG" + rest, false},
		"in a block":             {"a: |\n  %TAG" + rest, false},
		"in a longer word":       {"%TAGS" + rest, false},
		"first":                  {"%TAG" + rest, true},
		"before a tab":           {"%TAG\t" + rest, true},
		"after a line feed":      {"#\n%TAG" + rest, true},
		"after a mention":        {"# %TAG%\r%TAG" + rest, true},
		"after a next line":      {"#\u0085%TAG" + rest, true},
		"after a separator":      {"#\u2028%TAG" + rest, true},
		"after a byte order":     {"\ufeff%TAG" + rest, true},
		"after UTF-16 separator": {"\xff\xfe#\x00\x28\x20" + wide, true},
	} {
		room := Room{Bytes: 12_000}
		if err := room.CheckTags([]byte(c.text)); (err != nil) != c.refused {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
