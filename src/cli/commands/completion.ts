import { type FlagsOf, readValue } from '../flags.js';
import { choice } from '../values.js';

// Each script only passes the typed words to `neardns __complete`, so a saved one stays right after an upgrade.

const BASH = `# Load this with: source <(neardns completion bash)
_neardns() {
  local typed=\${COMP_LINE:0:COMP_POINT} words line
  read -ra words <<<"$typed"
  [[ $typed != *' ' ]] || words+=('')
  # Bash replaces only what follows the last colon or equals sign.
  local value=\${words[\${#words[@]}-1]#-*=}
  local kept=\${value%"$2"}
  COMPREPLY=()
  while IFS=$'\\t' read -r line _; do
    case $line in
      :0) compopt -o default 2>/dev/null ;;
      :*) ;;
      *) COMPREPLY+=("$(printf %q "\${line#"$kept"}")") ;;
    esac
  done < <(neardns __complete "\${words[@]:1}" 2>/dev/null)
}
complete -F _neardns neardns
`;

const ZSH = `#compdef neardns
# Load this after compinit with: source <(neardns completion zsh)
_neardns() {
  local -a lines offers
  lines=(\${(f)"$(neardns __complete "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  offers=(\${\${lines[1,-2]//:/\\\\:}/$'\\t'/:})
  compset -P '-*='
  if [[ $lines[-1] == :0 ]]; then _files; else _describe neardns offers; fi
}
if [[ $funcstack[1] == _neardns ]]; then _neardns; else compdef _neardns neardns; fi
`;

const FISH = `# Load this with: neardns completion fish | source
function __neardns_complete
  set -l words (commandline -opc)
  set -l word (commandline -ct)
  set -l flag (string match -r -- '^-[^=]*=' "$word")
  set -l lines (neardns __complete $words[2..] "$word" 2>/dev/null)
  if test "$lines[-1]" = :0
    set lines (__fish_complete_path (string replace -r -- '^-[^=]*=' '' "$word"))
  else
    set -e lines[-1]
  end
  string join -- \\n "$flag"$lines
end
complete -c neardns -f -a '(__neardns_complete)'
`;

const SCRIPTS = { bash: BASH, zsh: ZSH, fish: FISH };

export async function run(_: FlagsOf<'completion'>, shell: string): Promise<number> {
  process.stdout.write(SCRIPTS[readValue(choice(['bash', 'zsh', 'fish'] as const), shell, 'completion')]);
  return 0;
}
