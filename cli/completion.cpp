#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"
#include "cli/usage.h"

namespace plumb {
namespace {

// Help lists them in its first brackets, as "Kernel set [auto, scalar]".
std::string choices_of(const FlagUsage& flag) {
  const size_t open = flag.help.find(" [");
  if (open == std::string::npos) return "";
  std::string list = flag.help.substr(open + 2, flag.help.find(']', open) - open - 2);
  std::erase(list, ',');
  return list;
}

std::string bash_completion(Usage usage) {
  std::string commands;
  std::string cases;
  for (const CommandUsage& command : usage) {
    commands += command.name + " ";
    std::string names;
    for (const FlagUsage& flag : command.flags) {
      for (const std::string& name : flag.names) {
        names += name + " ";
        if (const std::string choices = choices_of(flag); !choices.empty()) {
          cases += fmt::format("  {}/{}/*) words='{}' ;;\n", command.name, name, choices);
        }
      }
    }
    cases += fmt::format("  {}/*/-*) words='{}--help' ;;\n", command.name, names);
  }
  return fmt::format(R"sh(_plumb() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} words=
  case ${{COMP_WORDS[1]}}/${{COMP_WORDS[COMP_CWORD-1]}}/$current in
{}  esac
  if ((COMP_CWORD == 1)); then words='{}--help --version'; fi
  COMPREPLY=($(compgen -W "$words" -- "$current"))
}}
complete -o default -F _plumb plumb
)sh",
                     cases, commands);
}

std::string zsh_flag(const FlagUsage& flag, const std::string& name) {
  std::string help;
  for (const char c : flag.help) help.append(c == '[' || c == ']' ? "\\" : "").push_back(c);
  const std::string choices = choices_of(flag);
  const std::string value = choices.empty() ? ": :_files" : fmt::format(": :({})", choices);
  return shell_word(fmt::format("*{}[{}]{}", name, help, flag.value.empty() ? "" : value),
                    Shell::posix);
}

std::string zsh_completion(Usage usage) {
  std::string commands;
  std::string cases;
  for (const CommandUsage& command : usage) {
    commands +=
        fmt::format("    {}\n", shell_word(command.name + ":" + command.help, Shell::posix));
    cases += fmt::format("{})\n  _arguments '*: :_files'", command.name);
    for (const FlagUsage& flag : command.flags) {
      for (const std::string& name : flag.names) cases += " \\\n    " + zsh_flag(flag, name);
    }
    cases += " ;;\n";
  }
  return fmt::format(R"sh(#compdef plumb
if ((CURRENT == 2)); then
  local -a names=(
{}  )
  _describe command names
  return
fi
shift words
((CURRENT--))
case $words[1] in
{}esac
)sh",
                     commands, cases);
}

std::string fish_completion(Usage usage) {
  std::string script;
  for (const CommandUsage& command : usage) {
    script += fmt::format("complete -c plumb -f -n __fish_use_subcommand -a {} -d {}\n",
                          command.name, shell_word(command.help, Shell::posix));
    for (const FlagUsage& flag : command.flags) {
      const std::string choices = choices_of(flag);
      const std::string value = choices.empty() ? " -r" : fmt::format(" -x -a '{}'", choices);
      for (const std::string& name : flag.names) {
        if (!name.starts_with("--")) continue;
        script += fmt::format(
            "complete -c plumb -n '__fish_seen_subcommand_from {}' -l {}{} -d {}\n", command.name,
            name.substr(2), flag.value.empty() ? "" : value, shell_word(flag.help, Shell::posix));
      }
    }
  }
  return script;
}

}  // namespace

std::optional<std::string> completion_script(std::string_view shell, Usage usage) {
  if (shell == "bash") return bash_completion(usage);
  if (shell == "zsh") return zsh_completion(usage);
  if (shell == "fish") return fish_completion(usage);
  return std::nullopt;
}

}  // namespace plumb
