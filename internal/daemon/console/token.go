package console

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strconv"
	"strings"
	"time"

	"postweir/internal/web"
)

const (
	cookieName    = "postweir-console"
	sessionLength = 12 * time.Hour
)

// sessionUntil is a cookie's value. It is signed with the token and does not hold
// it, since a browser also sends a cookie to the host's other ports. A new token
// ends all sessions.
func sessionUntil(token string, end int64) string {
	until := strconv.FormatInt(end, 10)
	signature := hmac.New(sha256.New, []byte(token))
	signature.Write([]byte(cookieName + " " + until))
	return until + "." + hex.EncodeToString(signature.Sum(nil))
}

func hasSession(r *http.Request, token string) bool {
	cookie, err := r.Cookie(cookieName)
	if err != nil || token == "" {
		return false
	}
	until, _, _ := strings.Cut(cookie.Value, ".")
	end, err := strconv.ParseInt(until, 10, 64)
	return err == nil && time.Now().Unix() < end && hmac.Equal([]byte(cookie.Value), []byte(sessionUntil(token, end)))
}

// requireToken admits a browser that has signed in, and a script that sends the token as a bearer.
func (s *server) requireToken(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := s.config().Console.Token
		if hasSession(r, token) || web.HasBearer(r, token) {
			next.ServeHTTP(w, r)
			return
		}
		s.askForToken(w, "")
	})
}

func (s *server) askForToken(w http.ResponseWriter, problem string) {
	w.Header().Set("WWW-Authenticate", "Bearer")
	s.render(w, http.StatusUnauthorized, "sign-in", view{Problem: problem})
}

func (s *server) signIn(w http.ResponseWriter, r *http.Request) {
	token := s.config().Console.Token
	if !web.IsToken(r.PostFormValue("token"), token) {
		s.log.Warn("the console was given a wrong token", "client", r.RemoteAddr)
		s.askForToken(w, "That is not the token.")
		return
	}
	setCookie(w, r, sessionUntil(token, time.Now().Add(sessionLength).Unix()), int(sessionLength.Seconds()))
}

func signOut(w http.ResponseWriter, r *http.Request) { setCookie(w, r, "", -1) }

// setCookie also sends the browser to the first page.
func setCookie(w http.ResponseWriter, r *http.Request, value string, seconds int) {
	http.SetCookie(w, &http.Cookie{
		Name: cookieName, Value: value, MaxAge: seconds, HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: strings.HasPrefix(r.Header.Get("Origin"), "https:"),
	})
	web.SeeOther(w, "./")
}
