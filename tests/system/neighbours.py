# SPDX-License-Identifier: Apache-2.0
"""A script on the host, beside a sandbox that waits."""

import shlex

TRY = 'try() { curl -s --connect-timeout ${2:-1} "http://$1:8000/" || echo closed; }'


def beside(agent, policy, inside, script):
    """Runs `script` on the host while a sandbox waits. $said is the line that `inside` printed."""
    argv = agent.run_argv(policy, "sh", "-ec", f"{inside}; read go")
    whole = f"""
        mkfifo ../in ../out
        {shlex.join(argv)} <../in >../out &
        exec 3>../in 4<../out
        read said <&4
        {TRY}
        {script}
        echo go >&3
        wait $!
    """
    return agent.machine.run("sh", "-c", whole, cwd=agent.workspace, env=agent.env).check().stdout
