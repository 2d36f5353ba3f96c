#pragma once

#include <span>

#include "perf/report/page.h"
#include "perf/results/result_file.h"

namespace plumb {

// Of all files together, so that runs from different files are compared.
std::vector<BenchRun> all_runs(std::span<const ResultFile> files);

Table speed_table(const std::vector<const BenchRun*>& shown, const std::vector<BenchRun>& all);
Cell cause_cell(const BenchRun& run, const BenchRun* alone);
Section nodes_section(std::span<const RunGroup> groups, const std::vector<BenchRun>& all);
List node_terms();

// One group's conclusions join the verdict. Several get a table, and each opens its own section.
void add_runs(const std::vector<BenchRun>& runs, Page& page);
void add_setup_sections(std::span<const ResultFile> files, std::vector<Section>& sections);

// For all but runs: a file's cases, fuzzing targets, kernels and findings.
std::optional<Conclusion> judge_outcome(const ResultFile& file);
void add_outcome_section(const ResultFile& file, std::vector<Section>& sections);

// Such as "ollama 0.24.0, model.gguf"; empty unless the file has the cases of another engine.
std::string engine_of(const ResultFile& file);
void add_engine_section(std::span<const ResultFile> files, std::vector<Section>& sections);

// Of a file of `compare`. The section has no findings, whose text may hold the user's paths.
Conclusion judge_comparison(const ResultFile& file);
Section comparison_section(const ResultFile& file);
std::string comparison_for_terminal(const ResultFile& file);

std::string perplexity_text(const ResultFile& file);  // With its error.
void add_perplexity_section(std::span<const ResultFile> files, std::vector<Section>& sections);

// A JSON value as a person would write it; nothing for null.
std::string text_for(const Json& value);

}  // namespace plumb
