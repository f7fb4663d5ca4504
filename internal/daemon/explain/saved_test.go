package explain

import (
	"strings"
	"testing"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/label"
)

func TestSavedMessageIsLabelledHoweverItWasSaved(t *testing.T) {
	cfg, err := config.Parse("f", []byte(`presets = ["gitlab"]`))
	if err != nil {
		t.Fatal(err)
	}
	const message = "From: GitLab <gitlab@example.org>\nx-gitlab-issue-id:\n 7\n\nText\n"
	for _, saved := range []string{
		message, "\ufeff" + strings.ReplaceAll(message, "\n", "\r\n"), "\n\n" + message,
		"From gitlab@example.org Wed Mar  4 09:15:02 2026\n" + message, strings.TrimSuffix(message, "\n\nText\n"),
	} {
		header, err := readSavedHeader("-", strings.NewReader(saved))
		got := labelSaved(cfg, label.Origin{Sender: firstAddress(header, "Return-Path", "From")}, header, "ada@x.test")
		if err != nil || got.Priority != email.Low || got.Type != "gitlab-issue" || got.Cap.String() != "5/1h" {
			t.Errorf("%q gives %+v, %v", saved, got, err)
		}
	}
	if _, err := readSavedHeader("-", strings.NewReader("Dear reader,\n")); err == nil || !strings.Contains(err.Error(), ".eml") {
		t.Errorf("a letter without a header gives %v", err)
	}
}
