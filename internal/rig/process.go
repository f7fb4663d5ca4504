package rig

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"syscall"
)

// Process is a program that runs in the background, in a process group of its own.
type Process struct {
	t      T
	cmd    *exec.Cmd
	log    Log
	exited chan struct{}
}

// StartProcess runs cmd until cleanup at the latest, and appends its output to log.
func StartProcess(t T, cmd *exec.Cmd, log Log) *Process {
	t.Helper()
	p := startProcess(t, cmd, log)
	t.Cleanup(func() { p.Stop() })
	return p
}

func startProcess(t T, cmd *exec.Cmd, log Log) *Process {
	t.Helper()
	output, err := os.OpenFile(string(log), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	check(t, err)
	defer output.Close()
	cmd.Stdout, cmd.Stderr = output, output
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setsid = true
	check(t, cmd.Start())

	p := &Process{t: t, cmd: cmd, log: log, exited: make(chan struct{})}
	cancel, err := atExit("kill", strconv.Itoa(p.PID()))
	go func() {
		_ = cmd.Wait() // Stop reads the exit code from ProcessState
		cancel()
		close(p.exited)
	}()
	if err != nil {
		p.Kill()
		t.Fatalf("%v", err)
	}
	return p
}

// atExit runs a command when this process ends, even by a timeout or a panic
// that skips the cleanups: a shell waits for the end of a pipe that only we hold.
func atExit(command ...string) (cancel func(), err error) {
	shell := exec.Command("sh", append([]string{"-c", `read -r _ || "$@"`, "sh"}, command...)...)
	shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	pipe, err := shell.StdinPipe()
	if err == nil {
		err = shell.Start()
	}
	if err != nil {
		return func() {}, err
	}
	go shell.Wait() //nolint:errcheck // it only reaps the shell and keeps the pipe open until then
	return func() { _, _ = io.WriteString(pipe, "\n") }, nil
}

// PID is the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Running reports whether the program has started and not ended.
func (p *Process) Running() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Signal sends a signal, unless the program has ended.
func (p *Process) Signal(signal syscall.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		check(p.t, err)
	}
}

// Kill is kill -9. It returns when the program is gone.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Stop sends SIGTERM, waits, and returns the exit code: -1 for death by a signal.
func (p *Process) Stop() int {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	if !eventually(func() bool { return !p.Running() }) {
		p.Kill()
		p.t.Fatalf("%s ignored SIGTERM for %s:\n%s", p.cmd.Path, Patience, p.log.tail())
	}
	return p.cmd.ProcessState.ExitCode()
}

// WaitListening returns when the program accepts connections on a TCP address.
func (p *Process) WaitListening(address string) {
	p.t.Helper()
	p.waitReady(func() bool { return accepts(address) })
}

func (p *Process) waitReady(ready func() bool) {
	p.t.Helper()
	if !eventually(func() bool { return ready() || !p.Running() }) || !p.Running() {
		p.t.Fatalf("%s did not start:\n%s", p.cmd.Path, p.log.tail())
	}
}

// Result is what a finished command left.
type Result struct {
	Stdout, Stderr string
	ExitCode       int
}

// Try runs a command to its end, whatever its exit code.
func Try(t T, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatalf("%s: %v", cmd, err)
	}
	checkNoCrash(t, stderr.String())
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Run runs a command that must succeed, and returns its standard output.
func Run(t T, cmd *exec.Cmd) string {
	t.Helper()
	result := Try(t, cmd)
	if result.ExitCode != 0 {
		t.Fatalf("%s: exit code %d\n%s%s", cmd, result.ExitCode, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// checkNoCrash looks for a Go stack trace, so it finds recovered panics too.
func checkNoCrash(t T, output string) {
	t.Helper()
	for _, sign := range []string{"WARNING: DATA RACE", "panic: ", "fatal error: ", " [running]:"} {
		if at := strings.Index(output, sign); at >= 0 {
			t.Fatalf("the program crashed or raced:\n%.8000s", output[strings.LastIndexByte(output[:at], '\n')+1:])
		}
	}
}

// account returns the id of a user and that of its group, or of the named group.
func account(t T, name, group string) (uid, gid int) {
	t.Helper()
	u, err := user.Lookup(name)
	check(t, err)
	if group != "" {
		g, err := user.LookupGroup(group)
		check(t, err)
		u.Gid = g.Gid
	}
	uid, err = strconv.Atoi(u.Uid)
	check(t, err)
	gid, err = strconv.Atoi(u.Gid)
	check(t, err)
	return uid, gid
}
