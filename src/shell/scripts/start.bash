# shellcheck shell=bash disable=SC1090,SC1091,SC2050
# Read in place of ~/.bashrc: loads what bash would have loaded.
if [[ @START_UP@ == login ]]; then
  if [[ -r /etc/profile ]]; then . /etc/profile; fi
  for __ptyard_file in ~/.bash_profile ~/.bash_login ~/.profile; do
    if [[ -r $__ptyard_file ]]; then
      . "$__ptyard_file"
      break
    fi
  done
  unset __ptyard_file
elif [[ @START_UP@ == rc && -r ~/.bashrc ]]; then
  . ~/.bashrc
fi
