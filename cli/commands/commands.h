#pragma once

#include "cli/console.h"
#include "cli/options.h"

namespace plumb {

using Command = Status (*)(const Options& options, Console& console);

Status run_command(const Options& options, Console& console);
Status inference_command(const Options& options, Console& console);
Status chat_command(const Options& options, Console& console);
Status serve_command(const Options& options, Console& console);
Status logits_command(const Options& options, Console& console);
Status perplexity_command(const Options& options, Console& console);
Status tokenize_command(const Options& options, Console& console);
Status inspect_command(const Options& options, Console& console);
Status check_command(const Options& options, Console& console);
Status compare_command(const Options& options, Console& console);
Status repair_command(const Options& options, Console& console);
Status explain_command(const Options& options, Console& console);
Status list_command(const Options& options, Console& console);
Status pull_command(const Options& options, Console& console);
Status convert_command(const Options& options, Console& console);
Status synth_command(const Options& options, Console& console);
Status bench_command(const Options& options, Console& console);
Status report_command(const Options& options, Console& console);
Status devices_command(const Options& options, Console& console);
Status plan_command(const Options& options, Console& console);
Status worker_command(const Options& options, Console& console);
Status keygen_command(const Options& options, Console& console);
Status conform_command(const Options& options, Console& console);
Status golden_command(const Options& options, Console& console);
Status trace_command(const Options& options, Console& console);
Status diff_command(const Options& options, Console& console);

}  // namespace plumb
