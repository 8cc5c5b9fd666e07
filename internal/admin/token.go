package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"unicode"
)

// Token is a bearer token in a file. The file is read at each use, so it can be rotated.
type Token struct {
	path string
	mu   sync.Mutex
	last string
}

// LoadToken checks the file. It returns nil, which guards nothing, for an empty path.
func LoadToken(path string) (*Token, error) {
	if path == "" {
		return nil, nil
	}
	token, err := readToken(path)
	if err != nil {
		return nil, err
	}
	return &Token{path: path, last: token}, nil
}

// Current returns the token. It keeps the last good one while the file is being replaced.
func (t *Token) Current() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if token, err := readToken(t.path); err == nil {
		t.last = token
	}
	return t.last
}

func readToken(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("read the token: %w", err)
	}
	token := strings.TrimSpace(string(data))
	if token == "" || len(token) > 4096 || strings.ContainsFunc(token, unicode.IsControl) {
		return "", fmt.Errorf("%s must hold a token: one line of at most 4096 bytes", path)
	}
	return token, nil
}

// hasBearerToken compares hashes, so that the time taken does not even tell the token's length.
func hasBearerToken(r *http.Request, token string) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	givenHash := sha256.Sum256([]byte(given))
	tokenHash := sha256.Sum256([]byte(token))
	matches := subtle.ConstantTimeCompare(givenHash[:], tokenHash[:]) == 1
	return matches && token != "" && strings.EqualFold(scheme, "Bearer")
}
