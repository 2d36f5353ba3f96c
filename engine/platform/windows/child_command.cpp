#include "platform/windows/child_command.h"

#include <fmt/core.h>

#include <map>

#include "base/strings.h"
#include "platform/cache_files.h"
#include "platform/file.h"
#include "platform/process.h"
#include "platform/windows/win32.h"

namespace plumb::win32 {
namespace {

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

}  // namespace

Finding refusal_to_start(std::string reason) {
  return child_failure("the system refused to start a process", std::move(reason));
}

Result<ChildCommand> ChildCommand::of(const std::vector<std::string>& words, Spawned::Kind kind) {
  ChildCommand command;
  Variables variables = inherited_variables(kind);
  std::span<const std::string> rest = words;
  if (kind == Spawned::Kind::own) {
    command.program = text_from(
        [](wchar_t* out, DWORD room) { return ::GetModuleFileNameW(nullptr, out, room); });
  } else {
    while (rest.size() > 1 && rest[0] == "env") {
      for (rest = rest.subspan(1); rest.size() > 1 && rest[0].find('=') != std::string::npos;
           rest = rest.subspan(1))
        set_variable(variables, wide(rest[0]));
    }
    const std::optional<std::string> found = find_program(rest[0]);
    if (!found) return refusal_to_start(error_text(ERROR_FILE_NOT_FOUND));
    command.program = text_from([name = wide(*found)](wchar_t* out, DWORD room) {
      return ::GetFullPathNameW(name.c_str(), room, out, nullptr);
    });
    rest = rest.subspan(1);
  }
  const std::string program = narrow(command.program);
  const bool is_batch =
      lower_case(program).ends_with(".bat") || lower_case(program).ends_with(".cmd");
  std::string line = '"' + program + '"';
  // cmd.exe takes its script as it stands, and knows no backslash before a quote.
  if (lower_case(file_name(program)) == "cmd.exe" && rest.size() == 2 &&
      lower_case(rest[0]) == "/c") {
    line += fmt::format(R"( /s /c "{}")", rest[1]);
    rest = {};
  }
  for (const std::string& word : rest) {
    if (is_batch && word.find_first_of("\"%\r\n") != std::string::npos)
      return refusal_to_start("a batch file would run a quote, a % or a line end in an argument");
    line += ' ' + quoted_argument(word);
  }
  if (is_batch) {
    // Named here, since Windows' own way of starting cmd.exe drops the outer quotes.
    command.program =
        text_from([](wchar_t* out, DWORD room) { return ::GetSystemDirectoryW(out, room); }) +
        LR"(\cmd.exe)";
    line = fmt::format(R"(cmd.exe /d /v:off /s /c "{}")", line);
  }
  command.line = wide(line);
  for (const auto& [name, entry] : variables) command.environment.append(entry).push_back(0);
  command.environment.push_back(0);
  return command;
}

}  // namespace plumb::win32
