package config

import (
	"crypto/x509"
	"fmt"
	"io"
	"os"
	"strings"

	"postweir/internal/textfile"
)

const (
	maxFileSize     = Size(4 << 20)
	minSecretLength = 16
)

func readText(file string) ([]byte, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(textfile.Reader(f), int64(maxFileSize)+1))
	if Size(len(text)) > maxFileSize {
		return nil, fmt.Errorf("%s is over the limit of %s", file, maxFileSize)
	}
	return text, err
}

// file reads a path. A relative one starts at the configuration file's folder.
func (t *table) file(key string, into *string) { parsed(t, key, into, t.doc.resolve) }

// token reads a shared secret from key, or from the file that key_file names.
func (t *table) token(key string, into *string) {
	t.text(key, into)
	var file string
	t.file(key+"_file", &file)
	if file != "" {
		text, err := readText(file)
		if err == nil && t.has(key) {
			err = fmt.Errorf("set this or %s, not both", key)
		}
		key += "_file"
		if err != nil {
			t.fail(key, "%v", err)
			return
		}
		*into = string(text)
	}
	*into = strings.TrimSpace(*into)
	if (file != "" || *into != "") && len(*into) < minSecretLength {
		t.fail(key, "use at least %d characters, such as the output of: openssl rand -hex 32", minSecretLength)
	}
}

// readPassword reads the file that a key names, or gives "" if it names none.
// The password must have none of the refused characters.
func readPassword(key, file, refused string) (string, error) {
	if file == "" {
		return "", nil
	}
	text, err := readText(file)
	if err != nil {
		return "", fmt.Errorf("%s: %w", key, err)
	}
	password := strings.TrimSpace(string(text))
	if password == "" || strings.ContainsAny(password, refused) {
		return "", fmt.Errorf("%s: %s must hold the password alone, on one line", key, file)
	}
	return password, nil
}

// readAuthorities reads the certificates in the file that a key names, or gives nil if it names none.
func readAuthorities(key, file string) (*x509.CertPool, error) {
	if file == "" {
		return nil, nil
	}
	text, err := readText(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s: %s holds no certificate in PEM form", key, file)
	}
	return pool, nil
}
