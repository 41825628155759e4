"""Pipes that close when their owner dies, however it dies, so that no process is left behind."""

import subprocess
from pathlib import Path

# Runs inside a node. It evaluates each line of standard input as Erlang, and halts at the end.
IN_ERLANG = """spawn(fun() ->
    Input = open_port({fd, 0, 1}, [in, eof, {line, 4096}]),
    (fun Listen() -> receive
        {Input, {data, {eol, Line}}} ->
            {ok, Tokens, _} = erl_scan:string(Line),
            {ok, Expressions} = erl_parse:parse_exprs(Tokens),
            catch erl_eval:exprs(Expressions, []),
            Listen();
        {Input, eof} -> erlang:halt(0, [{flush, false}])
    end end)()
end)"""
# Runs a command, and ends it at the end of standard input.
WHILE_RUNNING = '"$@" & read _; kill $!'
# A stopped node cannot see its own pipe close, so the shell that stops it also wakes it.
WHILE_FROZEN = 'kill -STOP "$1"; read _; kill -CONT "$1"'


def hold(script: str, *arguments: str | Path) -> subprocess.Popen[bytes]:
    """Start one of these scripts. It goes on past its `read` at `release`, or when we die."""
    return subprocess.Popen(
        ["/bin/sh", "-c", script, "sh", *arguments],
        env={},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # A kernel interrupt must not reach it.
    )


def release(shell: subprocess.Popen[bytes]) -> None:
    """Closing the pipe would not do, since a forked child may hold it open."""
    shell.communicate(b"\n")
