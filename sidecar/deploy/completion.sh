# Bash completion for cdcproto. The words come from its help, so they match the installed release.
# shellcheck shell=bash

_cdcproto() {
    local program=$1 current=$2 previous=$3 words

    case $previous in
    -c | --config)
        compopt -o default
        return
        ;;
    --name | --source | --brokers | --registry | =)
        return
        ;;
    --set)
        compopt -o nospace
        words=$("$program" help options | sed -n 's/^  \([a-z][^ ]*\) (.*/\1=/p')
        ;;
    *)
        if [[ $current == -* ]]; then
            words=$("$program" "${COMP_WORDS[@]:1:COMP_CWORD > 1}" --help 2>/dev/null | grep -Eo -- '--[a-z-]+')
        elif [[ $COMP_CWORD == 1 ]]; then
            words=$("$program" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p')
        fi
        ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current" | sort -u)
}

complete -F _cdcproto cdcproto
