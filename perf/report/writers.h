#pragma once

#include <span>

#include "perf/report/page.h"
#include "perf/results/result_file.h"

namespace plumb {

// It has no script and loads nothing, and its policy forbids both.
std::string to_html(const Page& page);

// Without the figures, each of which has a table beside it.
std::string to_markdown(const Page& page);

std::string to_terminal(const Table& table);

// One table: a row for each run, peer, case, target, kernel and finding.
std::string to_csv(std::span<const ResultFile> files);
std::string to_token_csv(std::span<const ResultFile> files);

}  // namespace plumb
