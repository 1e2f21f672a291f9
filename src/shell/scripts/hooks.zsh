typeset -gi __ptyard_count=0

# Both hooks drop their stderr, where `set -x` would trace them.
function __ptyard_run {
  {
    'builtin' 'printf' '\e]@MARK@;run\a' >/dev/tty
  } 2>/dev/null
}

# Runs first among the prompt hooks, and puts back whatever a sourced file has replaced.
function __ptyard_end {
  {
    local code=$?
    'builtin' 'printf' '\e]@MARK@;end;%d;%d\a' $((++__ptyard_count)) $code >/dev/tty
    'builtin' 'unsetopt' bang_hist correct correct_all prompt_sp
    'builtin' 'setopt' interactive_comments
    # The line editor prints these as it starts and stops, whatever the theme does to the prompt.
    typeset -ga zle_bracketed_paste=($'\e[?2004h\e]@MARK@;ready\a' $'\e[?2004l')
    PS2=${${PS2-}%%$'%{\e]7770'*}$'%{\e]@MARK@;more;'$__ptyard_count$'\a%}'
    # A plugin's paste widget may rewrite what is pasted.
    'builtin' 'zle' -A .bracketed-paste bracketed-paste
    'builtin' 'bindkey' -e
    'builtin' 'unset' HISTFILE
    # zsh calls a function of this name before any hook.
    if ((${+functions[precmd]})); then
      functions[__ptyard_users_precmd]=${functions[precmd]}
      'builtin' 'unfunction' precmd
      precmd_functions=(__ptyard_users_precmd ${precmd_functions:#__ptyard_users_precmd})
    fi
    typeset -ga precmd_functions preexec_functions
    precmd_functions=(__ptyard_end ${precmd_functions:#__ptyard_end})
    preexec_functions=(${preexec_functions:#__ptyard_run} __ptyard_run)
  } 2>/dev/null
}

typeset -ga precmd_functions
precmd_functions=(__ptyard_end $precmd_functions)
