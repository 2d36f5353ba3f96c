#include "platform/line_editor.h"

#include <histedit.h>

#include <algorithm>
#include <clocale>
#include <cstdio>
#include <deque>
#include <utility>
#include <vector>

#include "base/utf8.h"
#include "platform/linux/terminal_guard.h"
#include "platform/process.h"
#include "platform/standard_input.h"

namespace plumb {
namespace {

// Added to libedit's Emacs bindings.
constexpr std::pair<const wchar_t*, const wchar_t*> key_bindings[] = {
    {L"^I", L"ed-insert"},
    {L"^W", L"ed-delete-prev-word"},
    {L"^U", L"em-kill-line"},
    {L"^R", L"ed-redisplay"},
    {L"^P", L"older"},
    {L"\\e[A", L"older"},
    {L"\\eOA", L"older"},
    {L"^N", L"newer"},
    {L"\\e[B", L"newer"},
    {L"\\eOB", L"newer"},
    {L"\\e[1~", L"ed-move-to-beg"},
    {L"\\e[4~", L"ed-move-to-end"},
    {L"\\e[3~", L"ed-delete-next-char"},
    {L"\\e[1;5D", L"ed-prev-word"},
    {L"\\e[1;5C", L"em-next-word"},
    {L"\\e[1;3D", L"ed-prev-word"},
    {L"\\e[1;3C", L"em-next-word"},
};

// Page Up, F5, Shift-Left and the like. libedit would insert the tail of an unbound one as text.
std::vector<std::wstring> special_keys() {
  std::vector<std::wstring> keys = {L"\\eOP", L"\\eOQ", L"\\eOR", L"\\eOS", L"\\e[Z"};
  for (int number = 2; number <= 24; ++number)
    keys.push_back(L"\\e[" + std::to_wstring(number) + L'~');
  for (const wchar_t modifier : std::wstring_view(L"2345678")) {
    for (const wchar_t key : std::wstring_view(L"ABCDFH")) {
      keys.push_back(std::wstring(L"\\e[1;") + modifier + key);
    }
    keys.push_back(std::wstring(L"\\e[3;") + modifier + L'~');
  }
  return keys;
}

std::wstring to_wide(std::string_view text) {
  std::wstring wide;
  while (!text.empty()) {
    const Utf8Character next = first_character(text);
    wide += static_cast<wchar_t>(next.value);
    text.remove_prefix(next.bytes);
  }
  return wide;
}

// libedit draws in the thread's locale, and our text is UTF-8 whatever the user's locale is.
class Utf8Locale {
 public:
  Utf8Locale() = default;
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;
  ~Utf8Locale() { ::uselocale(previous_); }

 private:
  static locale_t utf8() {
    static const auto locale = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    return locale;
  }

  locale_t previous_ = ::uselocale(utf8());
};

using EditLinePtr = std::unique_ptr<EditLine, decltype(&::el_end)>;

class Libedit final : public LineEditor {
 public:
  Libedit(EditLinePtr editor, const termios& original, uint64_t longest_line)
      : editor_(std::move(editor)), longest_line_(longest_line) {
    EditLine* el = editor_.get();
    // Between lines (-x) as while editing (-d). With ICRNL, a pasted CRLF would be two line ends.
    ::el_wset(el, EL_SETTY, L"-d", L"-icrnl", L"-inlcr", nullptr);
    ::el_wset(el, EL_SETTY, L"-x", L"-icrnl", L"-icanon", L"-echo", L"-iexten", nullptr);
    guard_.emplace(original);
    ::el_wset(el, EL_CLIENTDATA, this);
    ::el_wset(el, EL_PROMPT, +[](EditLine* e) { return of(e).prompt_.data(); });
    ::el_wset(el, EL_GETCFN, +[](EditLine* e, wchar_t* key) { return of(e).next_key(*key); });
    bind_keys();
    // A Ctrl-D that was typed while the terminal was still in canonical mode is read as a zero.
    if (input_arrives_within(0)) status_ = receive_keys();
    std::ranges::replace(keys_, L'\0', L'\x04');
  }

  Result<std::optional<std::string>> read_line(std::string_view prompt) override {
    if (ended_) return std::optional<std::string>();
    const Utf8Locale locale;
    prompt_ = to_wide(prompt);
    history_at_ = history_.size();
    TerminalGuard::was_resumed();  // The prompt is about to be drawn anyway.
    int count = 0;
    const wchar_t* wide = ::el_wgets(editor_.get(), &count);
    TRY(status_);
    TRY(check_interrupt());
    ended_ = wide == nullptr;
    if (ended_) return std::optional<std::string>();
    std::string line;
    for (const wchar_t c : std::wstring_view(wide, count)) append_utf8(line, c);
    if (line.ends_with('\n')) line.pop_back();
    return std::optional(std::move(line));
  }

  bool has_buffered_keys() const override { return !keys_.empty(); }

  void add_to_history(std::string_view text) override {
    std::wstring entry = to_wide(text);
    if (entry.empty() || (!history_.empty() && history_.back() == entry)) return;
    history_.push_back(std::move(entry));
  }

 private:
  static Libedit& of(EditLine* el) {
    void* self = nullptr;
    ::el_wget(el, EL_CLIENTDATA, &self);
    return *static_cast<Libedit*>(self);
  }

  void bind_keys() {
    EditLine* el = editor_.get();
    ::el_wset(el, EL_EDITOR, L"emacs");
    ::el_wset(el, EL_ADDFN, L"older", L"", +[](EditLine* e, wint_t) { return of(e).recall(true); });
    ::el_wset(
        el, EL_ADDFN, L"newer", L"", +[](EditLine* e, wint_t) { return of(e).recall(false); });
    for (const std::wstring& key : special_keys()) {
      ::el_wset(el, EL_BIND, key.c_str(), L"ed-ignore", nullptr);
    }
    for (const auto& [key, command] : key_bindings) ::el_wset(el, EL_BIND, key, command, nullptr);
    // On a system without the C.UTF-8 locale, libedit would take these letters for Meta keys.
    for (wchar_t letter = 0xA0; letter <= 0xFF; ++letter) {
      ::el_wset(el, EL_BIND, std::wstring(1, letter).c_str(), L"ed-insert", nullptr);
    }
  }

  std::wstring_view current_line() const {
    const LineInfoW* line = ::el_wline(editor_.get());
    return {line->buffer, line->lastchar};
  }

  // libedit's own history commands lose the unsent line: Up keeps only 1024 characters of it, and
  // Down erases it.
  unsigned char recall(bool older) {
    if (history_at_ == (older ? 0 : history_.size())) return CC_ERROR;
    if (history_at_ == history_.size()) unsent_ = current_line();
    history_at_ = older ? history_at_ - 1 : history_at_ + 1;
    const auto length = static_cast<int>(current_line().size());
    ::el_cursor(editor_.get(), length);
    ::el_deletestr(editor_.get(), length);
    const std::wstring& entry = history_at_ == history_.size() ? unsent_ : history_[history_at_];
    ::el_winsertstr(editor_.get(), entry.c_str());
    return CC_REFRESH;
  }

  Status receive_keys() {
    std::string bytes;
    ended_ = !TRY(read_arrived_input(bytes));
    for (const wchar_t key : to_wide(decoder_.push(bytes))) {
      const bool after_return = std::exchange(last_key_, key) == L'\r';
      if (key != L'\n' || !after_return) keys_.push_back(key);
    }
    return {};
  }

  // Polls, because the signal that interrupts the process may be delivered to another thread.
  Status await_key() {
    while (keys_.empty() && !ended_) {
      TRY(check_interrupt());
      if (current_line().size() > longest_line_) return line_too_long(longest_line_);
      if (input_arrives_within(100)) TRY(receive_keys());
      ::el_resize(editor_.get());
      if (TerminalGuard::was_resumed()) ::el_wset(editor_.get(), EL_REFRESH);
    }
    return {};
  }

  // Returns what read(2) would: 1, 0 at the end of the input, or -1.
  int next_key(wchar_t& key) {
    if (status_.ok()) status_ = await_key();
    if (!status_.ok()) return -1;
    if (keys_.empty()) return 0;
    key = keys_.front();
    keys_.pop_front();
    return 1;
  }

  std::optional<TerminalGuard> guard_;  // Outlives the editor, whose end restores the terminal.
  EditLinePtr editor_;
  uint64_t longest_line_;
  std::wstring prompt_;

  Utf8Stream decoder_;
  std::deque<wchar_t> keys_;
  wchar_t last_key_ = 0;
  bool ended_ = false;
  Status status_;

  std::vector<std::wstring> history_;
  size_t history_at_ = 0;  // The entry on display; history_.size() stands for `unsent_`.
  std::wstring unsent_;
};

}  // namespace

std::unique_ptr<LineEditor> open_line_editor(uint64_t longest_line) {
  termios original{};
  if (!is_terminal(Stream::error) || ::tcgetattr(::fileno(stdin), &original) != 0) return nullptr;
  const Utf8Locale locale;
  EditLinePtr editor(::el_init("plumb", stdin, stderr, stderr), ::el_end);
  int edits = 0;  // libedit turns itself off under Emacs, which edits the line.
  if (editor) ::el_wget(editor.get(), EL_EDITMODE, &edits);
  if (edits == 0) return nullptr;
  return std::make_unique<Libedit>(std::move(editor), original, longest_line);
}

}  // namespace plumb
