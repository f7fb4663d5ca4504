package rig

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// PostfixOptions describes an instance. With the zero value it bounces all mail.
type PostfixOptions struct {
	// Receiver gets the mail that has no route, as the relayhost.
	Receiver *Receiver
	// Direct reaches Receiver without a relayhost, like a site that delivers itself.
	Direct bool
	// Routes gives recipient domains receivers of their own.
	Routes map[string]*Receiver
	// Main holds "name = value" lines that add to main.cf or replace the rig's.
	Main []string
	// Master holds more lines for master.cf.
	Master []string
	// Tables are files beside main.cf, as in "texthash:$config_directory/NAME".
	Tables map[string]string
	// Logins, from name to password, switches on the submission service.
	Logins map[string]string
	// Filter sends all mail through a content filter, and adds its return port.
	Filter Filter
}

// Postfix is a throwaway instance. It trusts 127.0.0.0/8, allows XCLIENT from
// there, has no local domain and asks no DNS.
type Postfix struct {
	// Addr is where smtpd listens.
	Addr string
	// SubmissionAddr requires STARTTLS and a login. It is set along with Logins.
	SubmissionAddr string
	// CertFile holds the self-signed certificate of the submission service.
	CertFile            string
	ConfigDir, QueueDir string
	Log                 Log

	t      T
	master *Process
}

const mainCF = `compatibility_level = 3.6
queue_directory = DIR/queue
data_directory = DIR/data
maillog_file = DIR/mail.log
maillog_file_prefixes = DIR
myhostname = mail.example.org
mydestination =
mynetworks = 127.0.0.0/8
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
smtp_dns_support_level = disabled
smtp_host_lookup = native
smtpd_peername_lookup = no
smtpd_authorized_xclient_hosts = 127.0.0.0/8
alias_maps =
alias_database =
enable_long_queue_ids = yes
in_flow_delay = 0
`

const masterCF = `pickup   unix       n - n 60    1 pickup
cleanup  unix       n - n -     0 cleanup
qmgr     unix       n - n 300   1 qmgr
tlsmgr   unix       - - n 1000? 1 tlsmgr
rewrite  unix       - - n -     - trivial-rewrite
bounce   unix       - - n -     0 bounce
defer    unix       - - n -     0 bounce
trace    unix       - - n -     0 bounce
verify   unix       - - n -     1 verify
flush    unix       n - n 1000? 0 flush
proxymap unix       - - n -     - proxymap
smtp     unix       - - n -     - smtp
relay    unix       - - n -     - smtp
showq    unix       n - n -     - showq
error    unix       - - n -     - error
retry    unix       - - n -     - error
discard  unix       - - n -     - discard
anvil    unix       - - n -     1 anvil
scache   unix       - - n -     1 scache
postlog  unix-dgram n - n -     1 postlogd
`

// StartPostfix makes an instance and starts it.
func StartPostfix(t T, o PostfixOptions) *Postfix {
	t.Helper()
	p := NewPostfix(t, o)
	p.Start()
	return p
}

// NewPostfix makes an instance that is not running yet.
func NewPostfix(t T, o PostfixOptions) *Postfix {
	t.Helper()
	Need(t, Root, "postfix")
	dir := TempDir(t)
	p := &Postfix{
		t: t, Addr: FreeAddress(t), Log: Log(dir + "/mail.log"),
		ConfigDir: dir + "/etc", QueueDir: dir + "/queue",
	}
	makeFolders(t, dir)
	p.Log.showOnFailure(t, "Postfix")
	t.Cleanup(p.Stop)

	p.WriteFile("main.cf", strings.ReplaceAll(mainCF, "DIR", dir))
	p.WriteFile("master.cf", p.Addr+" inet n - n - - smtpd\n"+masterCF)
	for name, text := range o.Tables {
		p.WriteFile(name, text)
	}
	p.Set(append(p.routing(o), o.Main...)...)
	if o.Logins != nil {
		certFile, keyFile := Certificate(t)
		p.SubmissionAddr, p.CertFile = FreeAddress(t), certFile
		p.AddMaster(submissionService(t, p.SubmissionAddr, certFile, keyFile, o.Logins)...)
	}
	if o.Filter != NoFilter {
		returnAddr := FreeAddress(t)
		p.Set("content_filter = filter:" + NextHop(StartFilter(t, o.Filter, returnAddr)))
		p.AddMaster(filterServices(returnAddr)...)
	}
	p.AddMaster(o.Master...)
	return p
}

// makeFolders does what `postfix start` would, without its second of shell scripts.
func makeFolders(t T, dir string) {
	t.Helper()
	uid, postdrop := account(t, "postfix", "postdrop")
	mkdir := func(name string, mode fs.FileMode, uid, gid int) {
		path := filepath.Join(dir, name)
		check(t, os.Mkdir(path, mode))
		check(t, os.Chown(path, uid, gid))
		check(t, os.Chmod(path, mode))
	}
	for _, name := range []string{"etc", "queue", "queue/pid"} {
		mkdir(name, 0o755, 0, 0)
	}
	for name := range strings.FieldsSeq("active bounce corrupt defer deferred flush hold incoming private saved trace") {
		mkdir("queue/"+name, 0o700, uid, 0)
	}
	mkdir("queue/maildrop", 0o730, uid, postdrop)
	mkdir("queue/public", 0o710, uid, postdrop)
	mkdir("data", 0o700, uid, 0)
	// While postlogd is down, postsuper writes the log itself, as the user postfix.
	check(t, os.Chown(writeFile(t, dir+"/mail.log", "", 0o644), uid, 0))
}

func (p *Postfix) routing(o PostfixOptions) []string {
	settings := []string{"default_transport = error:no route", "relay_transport = $default_transport"}
	if o.Receiver != nil && o.Direct {
		settings[0] = "default_transport = smtp:" + o.Receiver.NextHop()
	} else if o.Receiver != nil {
		settings = []string{"relayhost = " + o.Receiver.NextHop()}
	}
	if o.Routes == nil {
		return settings
	}
	var table strings.Builder
	for domain, receiver := range o.Routes {
		fmt.Fprintf(&table, "%s smtp:%s\n", domain, receiver.NextHop())
	}
	return append(settings, "transport_maps = texthash:"+p.WriteFile("routes", table.String()))
}

// WriteFile puts a file beside main.cf and returns its path.
func (p *Postfix) WriteFile(name, text string) string {
	p.t.Helper()
	return writeFile(p.t, filepath.Join(p.ConfigDir, name), text, 0o644)
}

// Set changes "name = value" lines of main.cf, for the next start or reload.
func (p *Postfix) Set(settings ...string) {
	p.t.Helper()
	p.Run("postconf", append([]string{"-e"}, settings...)...)
	p.settle()
}

// AddMaster appends lines to master.cf, for the next start or reload.
func (p *Postfix) AddMaster(lines ...string) {
	p.t.Helper()
	text, err := os.ReadFile(p.ConfigDir + "/master.cf")
	check(p.t, err)
	for _, line := range lines {
		text = append(text, line+"\n"...)
	}
	p.WriteFile("master.cf", string(text))
}

func (p *Postfix) settle() {
	backdate(p.t, p.ConfigDir+"/main.cf")
	backdate(p.t, p.ConfigDir+"/master.cf")
}

// Start returns when Postfix accepts mail.
func (p *Postfix) Start() {
	p.t.Helper()
	p.settle()
	p.Run("postsuper") // as `postfix start` does, to repair the queue after a stop
	daemons := strings.TrimSpace(p.Run("postconf", "-h", "daemon_directory"))
	started := p.Log.expect("daemon started")
	p.master = startProcess(p.t, exec.Command(daemons+"/master", "-c", p.ConfigDir), p.Log)
	p.master.waitReady(started)
}

// Stop is `postfix stop`. The queue stays.
func (p *Postfix) Stop() {
	p.t.Helper()
	if !p.master.Running() {
		return
	}
	p.master.Stop()
	WaitFor(p.t, "Postfix to close its port", func() bool { return isFree(p.Addr) })
}

// Restart stops and starts it. Unlike after Reload, no old process is left.
func (p *Postfix) Restart() {
	p.t.Helper()
	p.Stop()
	p.Start()
}

// Reload is `postfix reload`.
func (p *Postfix) Reload() {
	p.t.Helper()
	p.settle()
	reloaded := p.Log.expect("reload -- version")
	p.master.Signal(syscall.SIGHUP)
	p.master.waitReady(reloaded)
}

// Run runs postqueue, postsuper, postconf, postmap or postcat on this instance.
func (p *Postfix) Run(program string, args ...string) string {
	p.t.Helper()
	return Run(p.t, exec.Command(Program(program), append([]string{"-c", p.ConfigDir}, args...)...))
}

// Dial connects to smtpd.
func (p *Postfix) Dial() *Client { return Dial(p.t, p.Addr) }

// Submit connects to the submission service, starts TLS and logs in.
func (p *Postfix) Submit(login, password string) *Client {
	p.t.Helper()
	client := Dial(p.t, p.SubmissionAddr)
	client.must(client.StartTLS(p.CertFile))
	client.must(client.Login(login, password))
	return client
}

// Send sends messages on one connection and returns their queue ids. Every
// recipient must be accepted.
func (p *Postfix) Send(messages ...Message) (queueIDs []string) {
	p.t.Helper()
	client := p.Dial()
	defer client.Close()
	return client.MustSend(messages...)
}

// Sendmail submits a message with sendmail(1).
func (p *Postfix) Sendmail(m Message) {
	p.t.Helper()
	cmd := exec.Command(Program("sendmail"), append([]string{"-C", p.ConfigDir, "-i", "-f", m.sender(), "--"}, m.To...)...)
	cmd.Stdin = bytes.NewReader(bytes.ReplaceAll(m.Bytes(), []byte("\r\n"), []byte("\n")))
	Run(p.t, cmd)
}

// Queued is a message as `postqueue -j` lists it.
type Queued struct {
	Queue      string `json:"queue_name"`
	ID         string `json:"queue_id"`
	Sender     string `json:"sender"`
	Recipients []struct {
		Address     string `json:"address"`
		DelayReason string `json:"delay_reason"`
	} `json:"recipients"`
}

// Queue lists the messages in all queues.
func (p *Postfix) Queue() (queue []Queued) {
	p.t.Helper()
	for line := range strings.Lines(p.Run("postqueue", "-j")) {
		var q Queued
		check(p.t, json.Unmarshal([]byte(line), &q))
		queue = append(queue, q)
	}
	return queue
}

// WaitEmpty returns when no mail is queued, so all that will arrive has arrived.
// It looks at the queues in the order in which a message passes through them.
func (p *Postfix) WaitEmpty() {
	p.t.Helper()
	WaitFor(p.t, "Postfix's queue to empty", func() bool {
		files := 0
		for name := range strings.FieldsSeq("maildrop hold incoming deferred active incoming deferred") {
			check(p.t, filepath.WalkDir(filepath.Join(p.QueueDir, name), func(_ string, entry fs.DirEntry, err error) error {
				if err == nil && !entry.IsDir() {
					files++
				}
				return err
			}))
		}
		return files == 0
	})
}
