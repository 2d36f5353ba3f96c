#pragma once

#include <optional>
#include <string>
#include <vector>

#include "conformance/replay/arithmetic.h"
#include "generate/sampling.h"
#include "perf/bench/sweep.h"
#include "perf/report/report.h"
#include "platform/standard_output.h"
#include "quant/tensor_type.h"
#include "runtime/placement.h"
#include "server/served_model.h"
#include "transport/address.h"

namespace plumb {

// Which cases to run, and what to make of their results.
struct CaseOptions {
  std::string filter;
  std::vector<std::string> only;  // These two are patterns.
  std::vector<std::string> excluded;
  bool list = false;
  std::optional<std::string> expect_fail;
  std::optional<std::string> junit;
};

// The third-party engine under test.
struct EngineOptions {
  std::optional<std::string> kind;  // With its address or command.
  std::optional<std::string> launch;
  std::optional<std::string> against;
  std::optional<std::string> model_name;
  std::optional<FloatFormat> floats;
  bool full = false;
  bool drafts = false;
};

// The flags of all commands, already checked one by one.
struct Options {
  std::string model;
  std::optional<std::string> tokenizer;
  const TensorType* weight_type = nullptr;  // What the user says that the matrices are.
  std::optional<std::string> mmproj;
  std::optional<std::string> audio;
  std::vector<std::string> images;
  std::optional<std::string> draft;
  uint64_t draft_tokens = 16;
  std::optional<std::string> lora;
  std::string out;
  PlacementRequest placement;
  bool placement_given = false;  // Whether any placement flag but --threads was given.
  bool deep = false;
  bool precision_given = false;
  std::optional<std::string> devices;  // Parsed into the placement by Nodes::gather().
  bool test = false;
  std::vector<uint64_t> node_counts;
  std::vector<std::string> workers;
  std::optional<LinkModel> link;
  std::optional<std::string> cluster_key;
  bool insecure = false;
  bool default_key = false;
  double timeout = default_timeout;
  bool timeout_given = false;
  bool recover = false;
  bool timing = false;
  uint64_t planned_prompt = 0;

  std::optional<std::string> host;
  std::optional<uint64_t> port;
  std::optional<uint64_t> parallel;
  uint64_t queue = 64;
  server::SamplingDefaults served_sampling;
  std::optional<std::string> alias;
  std::optional<std::string> cache;
  uint64_t cache_limit = uint64_t{16} << 30;
  bool quiet = false;

  std::optional<std::string> prompt;
  std::optional<std::string> prompt_file;
  std::optional<std::string> tokens;
  std::optional<std::string> tokens_file;
  std::optional<std::string> messages;
  std::optional<std::string> system;
  std::optional<std::string> chat_template;
  Json::Object template_kwargs;
  std::optional<bool> reasoning;  // Without it, the template decides.
  bool splits_reasoning = true;
  bool chat = false;
  bool raw_file = false;
  bool no_bos = false;
  bool no_special = false;

  uint64_t steps = 256;
  uint64_t chat_steps = UINT64_MAX;
  Sampling sampling;
  bool ignore_eos = false;
  std::optional<std::string> positions;
  uint64_t windows = UINT64_MAX;

  const TensorType* type = nullptr;
  bool mixed = false;
  const TensorType* output_type = nullptr;
  std::string shape;
  std::optional<std::string> script;
  std::optional<std::string> script_after_result;
  uint64_t weights_seed = 0;
  std::vector<std::string> key_settings;  // Each is KEY=VALUE.

  BenchPlan bench;
  std::vector<std::string> peers;
  std::optional<std::string> baseline;
  bool project = false;
  std::vector<std::string> result_files;
  std::optional<ReportFormat> format;

  std::vector<std::string> topic;  // A code, the words of an error, or log files.
  bool markdown = false;
  std::string shell;

  CaseOptions cases;
  EngineOptions engine;
  std::optional<std::string> api_key;
  std::optional<std::string> golden;
  std::optional<std::string> export_folder;
  std::optional<double> tolerance;
};

}  // namespace plumb
