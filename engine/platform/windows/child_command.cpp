#include "platform/windows/child_command.h"

#include <fmt/core.h>

#include <map>

#include "base/strings.h"
#include "platform/file.h"
#include "platform/process.h"
#include "platform/windows/win32.h"

namespace plumb::win32 {
namespace {

using Words = std::span<const std::string>;

// By name in upper case, which is also the order that Windows wants.
using Variables = std::map<std::wstring, std::wstring>;

void set_variable(Variables& variables, std::wstring entry) {
  std::wstring name = entry.substr(0, entry.find(L'=', 1));  // Some names start with one.
  for (wchar_t& c : name) c = std::towupper(c);
  variables[name] = std::move(entry);
}

Variables inherited_variables(Spawned::Kind kind) {
  Variables variables;
  const std::unique_ptr<wchar_t, decltype(&::FreeEnvironmentStringsW)> block(
      ::GetEnvironmentStringsW(), ::FreeEnvironmentStringsW);
  for (const wchar_t* entry = block.get(); entry && *entry != 0; entry += std::wcslen(entry) + 1)
    set_variable(variables, entry);
  if (kind != Spawned::Kind::own)
    std::erase_if(variables, [](const auto& each) { return holds_api_key(narrow(each.first)); });
  return variables;
}

// A bare name is not looked for in the current folder, which may be one that came with a model.
std::optional<std::string> find_program(const std::string& name) {
  std::vector<std::string> paths;
  if (file_name(name) != name) {
    paths.push_back(name);
  } else {
    std::string folders = environment_variable("PATH").value_or("");
    std::erase(folders, '"');
    std::ranges::replace(folders, ';', '\n');
    for (const std::string_view folder : lines_in(folders)) {
      if (!folder.empty()) paths.push_back(join_path(folder, name));
    }
  }
  const bool has_ending = file_name(name).find('.') != std::string::npos;
  for (const std::string& path : paths) {
    for (const char* ending : {".exe", ".bat", ".cmd", has_ending ? "" : ".com"}) {
      // Not regular_file_size(): an alias of an installed app, as of Python, cannot be opened.
      const DWORD kind = ::GetFileAttributesW(native_path(path + ending).c_str());
      if (kind != INVALID_FILE_ATTRIBUTES && (kind & FILE_ATTRIBUTE_DIRECTORY) == 0)
        return path + ending;
    }
  }
  return std::nullopt;
}

// As CommandLineToArgvW undoes it. The signs of cmd.exe are quoted too, for batch files.
std::string quoted_argument(std::string_view word) {
  if (!word.empty() && word.find_first_of(" \t\n\v\"&|<>^(),;=") == std::string_view::npos)
    return std::string(word);
  std::string text = "\"";
  size_t backslashes = 0;
  for (const char c : word) {
    if (c == '"') text.append(backslashes + 1, '\\');
    backslashes = c == '\\' ? backslashes + 1 : 0;
    text += c;
  }
  return text.append(backslashes, '\\') + '"';
}

// Applies a leading `env NAME=VALUE...`, which Windows has no program for, and returns the rest.
Words take_env_prefix(Words words, Variables& variables) {
  while (words.size() > 1 && words[0] == "env") {
    for (words = words.subspan(1); words.size() > 1 && words[0].find('=') != std::string::npos;
         words = words.subspan(1))
      set_variable(variables, wide(words[0]));
  }
  return words;
}

std::wstring environment_block(const Variables& variables) {
  std::wstring block;
  for (const auto& [name, entry] : variables) block.append(entry).push_back(0);
  block.push_back(0);
  return block;
}

std::string command_line(const std::string& program, Words arguments) {
  std::string line = '"' + program + '"';
  // cmd.exe takes its script as it stands, and knows no backslash before a quote.
  if (lower_case(file_name(program)) == "cmd.exe" && arguments.size() == 2 &&
      lower_case(arguments[0]) == "/c")
    return fmt::format(R"({} /s /c "{}")", line, arguments[1]);
  for (const std::string& word : arguments) line += ' ' + quoted_argument(word);
  return line;
}

Result<ChildCommand> command_for(const std::wstring& program, Words arguments,
                                 const Variables& variables) {
  const std::string name = narrow(program);
  const std::string line = command_line(name, arguments);
  if (!lower_case(name).ends_with(".bat") && !lower_case(name).ends_with(".cmd"))
    return ChildCommand{program, wide(line), environment_block(variables)};

  for (const std::string& word : arguments) {
    if (word.find_first_of("\"%\r\n") != std::string::npos)
      return refusal_to_start("a batch file would run a quote, a % or a line end in an argument");
  }
  // Named here, since Windows' own way of starting cmd.exe drops the outer quotes.
  const std::wstring system =
      text_from([](wchar_t* out, DWORD room) { return ::GetSystemDirectoryW(out, room); });
  return ChildCommand{system + LR"(\cmd.exe)",
                      wide(fmt::format(R"(cmd.exe /d /v:off /s /c "{}")", line)),
                      environment_block(variables)};
}

}  // namespace

Result<ChildCommand> ChildCommand::of(const std::vector<std::string>& words, Spawned::Kind kind) {
  Variables variables = inherited_variables(kind);
  if (kind == Spawned::Kind::own) {
    const std::wstring self = text_from(
        [](wchar_t* out, DWORD room) { return ::GetModuleFileNameW(nullptr, out, room); });
    return command_for(self, words, variables);
  }
  const Words rest = take_env_prefix(words, variables);
  const std::optional<std::string> found = find_program(rest[0]);
  if (!found) return refusal_to_start(error_text(ERROR_FILE_NOT_FOUND));
  return command_for(absolute_path(*found), rest.subspan(1), variables);
}

}  // namespace plumb::win32
