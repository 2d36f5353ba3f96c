#include <fmt/core.h>

#include "base/strings.h"
#include "base/version.h"
#include "cli/usage.h"

namespace plumb {
namespace {

std::string roff(std::string_view text) {
  std::string escaped = text.starts_with('.') || text.starts_with('\'') ? "\\&" : "";
  for (const char c : text) {
    if (c == '\\') {
      escaped += "\\e";
    } else {
      escaped.append(c == '-' ? "\\" : "").push_back(c);
    }
  }
  return escaped;
}

std::string flag_entry(const FlagUsage& flag) {
  const std::string names = comma_list(flag.names, [](const auto& name) { return roff(name); });
  return fmt::format(".TP\n\\fB{}\\fR{}\\fI{}\\fR\n{}\n", names, names.empty() ? "" : " ",
                     roff(flag.value), roff(flag.help));
}

constexpr std::string_view manual_opening = R"(.SH NAME
plumb \- reference engine and conformance suite for language models
.SH SYNOPSIS
.B plumb
.I COMMAND
.RI [ FLAGS ]
.SH DESCRIPTION
.B plumb
checks model files, runs them on CPUs, GPUs and several machines with the same bits on every split,
and holds other engines against golden outputs.
Every fault ends in a finding with its cause, evidence and fix, which
.B plumb explain
says more about.
With \fB\-\-json\fR, any command prints one JSON document and nothing else.
.SH COMMANDS
)";

constexpr std::string_view manual_closing = R"(.SH EXIT STATUS
0 is fine, perhaps with warnings; 1 an error or a failed case; 2 wrong usage;
3 means that \fBconform\fR or \fBdiff\fR could judge nothing.
.SH ENVIRONMENT
.TP
.BR HF_TOKEN ", " HF_HOME ", " HF_HUB_CACHE ", " HF_ENDPOINT
The key, cache and address for \fBhf:\fR models.
.TP
.B HF_HUB_OFFLINE
Set to 1, it forbids downloads.
.TP
.B XDG_CACHE_HOME
Holds the other caches; by default \fI~/.cache\fR.
.TP
.B OLLAMA_MODELS
The store for \fBollama:\fR models.
.TP
.B PLUMB_API_KEY
The default of \fB\-\-api\-key\fR for \fBserve\fR: one key, or several with commas between them.
.TP
.BR PLUMB_ENGINE_API_KEY ", " PLUMB_AGAINST_API_KEY
The keys that \fBconform\fR sends to \fB\-\-engine\fR and to \fB\-\-against\fR.
.TP
.B NO_COLOR
Turns colour off.
.SH SEE ALSO
The whole manual is installed in
.IR share/doc/plumbline .
)";

}  // namespace

std::string manual_page(Usage usage) {
  std::string page =
      fmt::format(".TH PLUMB 1 \"\" \"Plumbline {}\"\n.nh\n.ad l\n{}", version(), manual_opening);
  for (const CommandUsage& command : usage) {
    page += fmt::format(".SS {}\n{}.\n.IP\n{}\n", command.name, roff(command.help),
                        roff(command.example));
    for (const FlagUsage& flag : command.flags) {
      if (flag.names != std::vector<std::string>{"--json"}) page += flag_entry(flag);
    }
  }
  return page.append(manual_closing);
}

}  // namespace plumb
