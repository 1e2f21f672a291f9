set -g __ptyard_count 0
set -g fish_history ''
set -g fish_autosuggestion_enabled 0

function __ptyard_mark
    builtin printf '\e]@MARK@;%s\a' $argv[1] >/dev/tty
end

function __ptyard_end
    set -q __ptyard_ended; and return
    set -g __ptyard_ended
    set -g __ptyard_count (math $__ptyard_count + 1)
    __ptyard_mark "end;$__ptyard_count;$argv[1]"
end

function __ptyard_preexec --on-event fish_preexec
    __ptyard_mark run
end

function __ptyard_postexec --on-event fish_postexec
    set -l code $status
    # After nothing but comments, the status is still the command's before.
    string match -qr '(?m)^\s*[^#\s]' -- $argv[1]; or set code 0
    __ptyard_end $code
end

function __ptyard_prompt --on-event fish_prompt
    __ptyard_end $status
    set -e __ptyard_ended
    test "$fish_key_bindings" = fish_default_key_bindings; or set -g fish_key_bindings fish_default_key_bindings
    __ptyard_mark ready
end

# fish keeps a line that it cannot parse in its editor, and says nothing of an unfinished or empty one.
function __ptyard_enter
    if commandline --is-valid; and commandline | string match -qr '\S'
        commandline -f execute
        return
    end
    echo
    __ptyard_mark run
    set -l fish (status fish-path)
    commandline | $fish --no-config --no-execute
    __ptyard_end $status
    commandline -r ''
    commandline -f repaint
    __ptyard_prompt
end
bind \r __ptyard_enter
bind \n __ptyard_enter
