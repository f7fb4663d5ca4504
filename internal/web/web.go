// Package web has the protections that the readers' pages and the operator's console share.
//
// A page may load nothing, run no script and stand in no frame. An empty token admits no one.
package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"net/http"
	"strings"
)

// Protect sets the headers of every answer, and bounds the body of every request.
// style is the one inline style sheet that the pages may use.
func Protect(next http.Handler, style, referrerPolicy string, maxBody int64) http.Handler {
	styleHash := sha256.Sum256([]byte(style))
	contentPolicy := "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(styleHash[:]) +
		"'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
	next = http.MaxBytesHandler(next, maxBody)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", referrerPolicy)
		header.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// IsToken takes the same time wherever the two differ. Comparing hashes hides the token's length too.
func IsToken(given, token string) bool {
	a, b := sha256.Sum256([]byte(strings.TrimSpace(given))), sha256.Sum256([]byte(token))
	return token != "" && subtle.ConstantTimeCompare(a[:], b[:]) == 1
}

// HasBearer reports whether a request sends the token as a bearer (RFC 6750 section 2.1).
func HasBearer(r *http.Request, token string) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.EqualFold(scheme, "Bearer") && IsToken(given, token)
}

// SeeOther keeps the location relative. http.Redirect would add a path that a proxy may have changed.
func SeeOther(w http.ResponseWriter, location string) {
	w.Header().Set("Location", location)
	w.WriteHeader(http.StatusSeeOther)
}
