package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/joho/godotenv"

	"postweir/internal/limit"
	"postweir/internal/textfile"
)

const (
	ceilingVariable = "EMAIL_GLOBAL_MAX_PER_MINUTE"
	// environmentFile lies beside the configuration file. postweir reads it
	// itself, because systemd's EnvironmentFile is not read again on a reload.
	environmentFile = "postweir.env"
)

// applyEnvironment takes the ceiling from the process's own environment or, if it is
// not set there, from the environment file in dir.
func (p *Policy) applyEnvironment(dir string) error {
	if value := os.Getenv(ceilingVariable); strings.TrimSpace(value) != "" {
		return p.setCeiling(value, ceilingVariable+" in the environment")
	}
	file := filepath.Join(dir, environmentFile)
	text, err := readText(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	variables, err := godotenv.Unmarshal(strings.ReplaceAll(string(text), "\r", "\n"))
	if err != nil {
		return fmt.Errorf("%s: write one NAME=value a line, and comments after a #%s", file, textfile.Hint(string(text)))
	}
	for name, value := range variables {
		if !strings.EqualFold(name, ceilingVariable) {
			return fmt.Errorf("%s: unknown variable %q: the only one is %s%s", file, name, ceilingVariable, textfile.Hint(string(text)))
		}
		if value != "" {
			err = p.setCeiling(value, ceilingVariable+" in "+file)
		}
	}
	return err
}

func (p *Policy) setCeiling(value, source string) error {
	n, err := strconv.Atoi(strings.TrimSpace(value))
	if err != nil || n < 1 || n > limit.MaxCount {
		return fmt.Errorf("%s is %q: set it to a whole number from 1 to %d, in digits only", source, value, limit.MaxCount)
	}
	p.Global, p.GlobalSource = limit.Set{{Count: n, Period: time.Minute}}, source
	return nil
}
