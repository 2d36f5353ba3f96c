#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/strings.h"
#include "perf/report/run_charts.h"
#include "perf/report/sections.h"
#include "perf/results/run_json.h"
#include "perf/results/words.h"

namespace plumb {
namespace {

std::string if_any(double value) { return value == 0 ? "" : figure(value); }
std::string if_any(uint64_t count) { return count == 0 ? "" : std::to_string(count); }

std::string with_range(const Spread& spread) {
  if (spread.lowest == spread.highest) return if_any(spread.median);
  return fmt::format("{} ({} to {})", figure(spread.median), figure(spread.lowest),
                     figure(spread.highest));
}

Cell speed_up_cell(const BenchRun& run, const BenchRun* alone) {
  if (!run.is_split() || alone == nullptr) return "";
  return ratio_text(speed_of(run) / speed_of(*alone));
}

// Of the predicted time, as a part of the measured.
std::optional<double> prediction_error(const BenchRun& run) {
  if (!run.predicted || run.generation.median == 0) return std::nullopt;
  return run.predicted->token_ms() / run.token_ms() - 1;
}

Table token_table(const RunGroup& group) {
  Table table{"Times for a token, in ms",
              {"run", ">median", ">90th", ">99th", ">slowest", ">mean", ">predicted", ">error",
               ">exchanges", ">probed exchange"}};
  for (const BenchRun* run : group.runs) {
    const std::vector<double> times = sorted_token_times(*run);
    if (times.empty()) continue;
    const std::optional<double> error = prediction_error(*run);
    table.rows.push_back(
        {run->label(), figure(percentile(times, 0.5)), figure(percentile(times, 0.9)),
         figure(percentile(times, 0.99)), figure(times.back()), figure(run->token_ms()),
         if_any(run->predicted ? run->predicted->token_ms() : 0),
         error ? fmt::format("{:+.0f}%", 100 * *error) : "", if_any(run->exchanges),
         if_any(run->probed ? run->probed->exchange_ms : 0)});
  }
  table.drop_empty_columns();
  return table;
}

Table node_table(const RunGroup& group) {
  Table table{"Each node's mean token",
              {"run", "node", ">eval ms", ">wait ms", ">wire ms", ">sent", ">received"}};
  for (const BenchRun* run : group.runs) {
    const Timing mean = run->mean_token();
    for (size_t i = 0; mean.nodes.size() > 1 && i < mean.nodes.size(); ++i) {
      const NodeTiming& node = mean.nodes[i];
      table.rows.push_back({i == 0 ? run->label() : "",
                            i < run->node_names.size() ? run->node_names[i] : std::to_string(i),
                            figure(node.eval_ms), figure(node.wait_ms), figure(node.wire_ms),
                            run->kilobytes(node.sent_bytes), run->kilobytes(node.received_bytes)});
    }
  }
  return table;
}

std::string caveats(const RunGroup& group) {
  const BenchRun& last = *group.runs.back();
  std::string text;
  if (!last.config.link.empty()) {
    text = "The link is emulated, between processes of one machine. ";
  } else if (last.loopback) {
    text = "All nodes are processes of one machine, on loopback. ";
  }
  if (const auto crowded = std::ranges::count_if(group.runs, &BenchRun::oversubscribed)) {
    text += fmt::format(
        "{} of these {} runs had more nodes or threads than cores, and are marked: their times do "
        "not carry over to machines of their own.",
        crowded, group.runs.size());
  }
  return std::string(trimmed(text));
}

Section group_section(const RunGroup& group, const std::vector<BenchRun>& all) {
  Section section{group.subject, {}, "Every token, percentiles, and each node"};
  if (std::string text = caveats(group); !text.empty())
    section.blocks.emplace_back(std::move(text));
  const auto has_tokens = [](const BenchRun* run) { return !run->tokens.empty(); };
  const bool timed = std::ranges::any_of(group.runs, has_tokens);
  if (timed) section.blocks.emplace_back(mean_token_figure(group));
  if (auto figure = speed_up_figure(group, all)) section.blocks.emplace_back(std::move(*figure));
  const BenchRun* telling = &representative_run(group);
  if (has_tokens(telling)) section.blocks.emplace_back(every_token_figure(*telling));
  section.blocks.emplace_back(speed_table(group.runs, all));
  if (!timed) return section;

  constexpr size_t few_runs = 4;
  std::vector<Block>& more = group.runs.size() > few_runs ? section.folded : section.blocks;
  more.emplace_back(percentiles_figure(group));
  more.emplace_back(token_table(group));
  if (Table nodes = node_table(group); !nodes.rows.empty()) more.emplace_back(std::move(nodes));
  for (const BenchRun* run : group.runs) {
    if (run != telling && has_tokens(run)) more.emplace_back(every_token_figure(*run));
  }
  return section;
}

Section roofline_section(const std::vector<BenchRun>& runs) {
  Section section{"Against the machine's limits"};
  Table table{"",
              {"model", "run", ">bandwidth GB/s", ">used by generation", ">peak G multiply-adds/s",
               ">used by the prompt"}};
  for (const BenchRun& run : runs) {
    std::optional<Figure> roofline = roofline_figure(run);
    if (!roofline || !run.limits) continue;
    section.blocks.emplace_back(std::move(*roofline));
    table.rows.push_back({run.model.name, run.full_label(),
                          figure(run.limits->bytes_per_second / 1e9),
                          run.generation.median == 0 ? "" : percent(run.part_of_bandwidth()),
                          figure(run.peak_products_per_second() / 1e9),
                          run.prompt.median == 0 ? "" : percent(run.part_of_peak())});
  }
  if (!table.rows.empty()) section.blocks.emplace_back(std::move(table));
  return section;
}

Section peers_section(const std::vector<BenchRun>& runs) {
  Section section{"Peers"};
  Table table{"Plumbline to the peer, turn by turn: the median and the range",
              {"model", "run", "peer", ">prompt tokens/s", ">ratio", ">generation tokens/s",
               ">ratio", ">peak memory", ">ratio"}};
  const auto both = [](double ours, double theirs) {
    return theirs == 0 ? "" : fmt::format("{} / {}", figure(ours), figure(theirs));
  };
  for (const BenchRun& run : runs) {
    for (const bool of_prompt : {true, false}) {
      if (auto chart = peers_figure(run, of_prompt)) section.blocks.emplace_back(std::move(*chart));
    }
    for (const PeerRun& peer : run.peers) {
      const double ours = static_cast<double>(run.peak_memory_bytes) / (1 << 20);
      const double theirs = static_cast<double>(peer.peak_memory_bytes) / (1 << 20);
      table.rows.push_back(
          {run.model.name, run.full_label(), peer.name, both(run.prompt.median, peer.prompt.median),
           with_range(peer.prompt_ratio), both(run.generation.median, peer.generation.median),
           with_range(peer.generation_ratio), theirs == 0 ? "" : both(ours, theirs) + " MiB",
           theirs == 0 ? "" : fmt::format("{:.2f}", ours / theirs)});
    }
  }
  table.drop_empty_columns();
  if (!table.rows.empty()) section.blocks.insert(section.blocks.begin(), std::move(table));
  return section;
}

Section gpu_work_section(const std::vector<BenchRun>& runs) {
  Table table{"",
              {"model", "devices", ">depth", ">dispatches a layer", ">barriers a layer",
               ">submissions", ">of them recorded anew", ">bytes read / needed"}};
  for (const BenchRun& run : runs) {
    const vulkan::GpuWork& work = run.gpu_work;
    if (run.layers == 0 || run.config.steps == 0 || run.bytes_per_token == 0) continue;
    if (work.submissions == 0) continue;
    const auto each = [&](uint64_t count, double units) {
      return fmt::format(
          "{:.2f}", static_cast<double>(count) / static_cast<double>(run.config.steps) / units);
    };
    const auto layers = static_cast<double>(run.layers);
    table.rows.push_back({run.model.name, run.config.devices, std::to_string(run.config.depth),
                          each(work.dispatches, layers), each(work.barriers, layers),
                          each(work.submissions, 1), each(work.recordings, 1),
                          each(work.bytes_read, run.bytes_per_token)});
  }
  Section section{"What a token asks of the GPU"};
  if (table.rows.empty()) return section;
  section.blocks = {std::string("Counted, not timed. Work outside the layers is spread over them. "
                                "Needed are the weights and the state that the token uses."),
                    std::move(table)};
  return section;
}

Section accuracy_section(const std::vector<BenchRun>& runs) {
  std::vector<double> errors;
  double worst_gap = 0;
  for (const BenchRun& run : runs) {
    const std::optional<double> error = prediction_error(run);
    if (!error) continue;
    if (!run.oversubscribed()) errors.push_back(std::abs(*error));
    for (const TimedToken& token : run.tokens) {
      if (token.wall_ms == 0) continue;
      worst_gap = std::max(worst_gap, std::abs(token.timing.total_ms / token.wall_ms - 1));
    }
  }
  Section section{"How far to trust this"};
  if (errors.empty()) return section;
  std::ranges::sort(errors);
  section.blocks.emplace_back(fmt::format(
      "The planner's prediction, made before each run, is within 20% in {} of the {} with a core "
      "for each thread. Its median error is {}, and its worst {}. Eval, sync and the rest add up "
      "to each token's wall time within {:.2f}%.",
      std::ranges::upper_bound(errors, 0.2) - errors.begin(), counted(errors.size(), "run"),
      percent(percentile(errors, 0.5)), percent(errors.back()), 100 * worst_gap));
  return section;
}

// A line for each link and split, and a column for each number of nodes.
Table projection_table(const std::string& model, const Json& rows) {
  Table table{model + ": tokens/s of generation, and of a prompt of 512", {"link", "split"}};
  std::map<std::pair<std::string, std::string>, size_t> lines;
  for (const Json& row : rows.items()) {
    const std::string link = text_for(row["link"]);
    const std::string split = text_for(row["split"]);
    const auto [line, is_new] = lines.try_emplace({link, split}, table.rows.size());
    if (is_new) table.rows.push_back({link, split});
    if (line->second == 0) table.columns.push_back(">" + text_for(row["nodes"]) + " nodes");
    const std::string_view replicated = row["replicate"].text().value_or("none");
    table.rows[line->second].emplace_back(
        fmt::format("{}, {}{}", figure(amount_of(row["generate_tokens_per_s"])),
                    figure(amount_of(row["prompt_tokens_per_s"])),
                    replicated == "none" ? "" : fmt::format(" ({})", replicated)));
  }
  for (std::vector<Cell>& cells : table.rows) cells.resize(table.columns.size(), "");
  return table;
}

Section projection_section(const Json& document) {
  const Json& projection = document["projection"];
  const auto number = [&](const char* key) { return figure(amount_of(projection[key])); };
  const std::string model = text_for(document["model"]["name"]);
  Section section{
      "Projection, not measured: " + model,
      {fmt::format("The planner's arithmetic for machines that each generate {} tokens/s and "
                   "read prompts at {}, as one node did here. It assumes {} ms of software for "
                   "an exchange, {} ms more for each further node, and a switch that never "
                   "blocks. In brackets is what every node repeats, where that generates faster.",
                   number("generate_tokens_per_s"), number("prompt_tokens_per_s"),
                   number("exchange_overhead_ms"), number("node_overhead_ms")),
       projection_table(model, projection["rows"])}};
  for (const Json& shape : projection["shapes"].items()) {
    const Json& alone = shape["one_node"];
    section.blocks.emplace_back(projection_table(
        fmt::format("{}, which one node would run at {} and {}", text_for(shape["name"]),
                    figure(amount_of(alone["generate_tokens_per_s"])),
                    figure(amount_of(alone["prompt_tokens_per_s"]))),
        shape["rows"]));
  }
  return section;
}

std::vector<Cell> setup_row(const ResultFile& file) {
  const BenchRun& run = file.runs.front();
  const Json& json = file.document;
  std::vector<std::string> cpus = {text_for(json["cpu"])};
  for (const Json& each : json["runs"].items()) {
    for (const Json& node : each["hardware"].items()) {
      const std::string cpu = text_for(node["cpu"]);
      if (cpus.size() < 16 && std::ranges::count(cpus, cpu) == 0) cpus.push_back(cpu);
    }
  }
  return {file.name,
          std::string(trimmed(run.engine + " " + text_for(json["build"]))),
          std::string(trimmed(
              fmt::format("{} {} {}", run.model.name, run.model.architecture, run.model.type))),
          comma_list(cpus, std::identity()),
          text_for(json["cores"]),
          text_for(json["placement"]["isa"]),
          if_any(run.config.prompt_tokens),
          if_any(run.config.steps),
          if_any(run.repeats),
          run.logits_hash};
}

}  // namespace

Cell cause_cell(const BenchRun& run, const BenchRun* alone) {
  const Cause cause = run.is_split() ? diagnose(run, alone).cause : Cause::none;
  std::string text(cause <= Cause::none || cause == Cause::too_many_threads ? ""
                                                                            : cause_name(cause));
  std::ranges::replace(text, '-', ' ');
  if (!run.oversubscribed()) return text;
  const bool by_nodes = run.loopback && run.config.nodes > run.cores;
  return {fmt::format("{}{}more {} than cores", text, text.empty() ? "" : "; ",
                      by_nodes ? "nodes" : "threads"),
          Tone::doubtful};
}

Table speed_table(const std::vector<const BenchRun*>& shown, const std::vector<BenchRun>& all) {
  Table table{"",
              {">nodes", ">threads", "devices", "split", "network", "link", ">depth",
               ">prompt tokens/s", ">generation tokens/s", ">speed-up", ">eval ms", ">sync ms",
               ">sent", ">received", "held back by"}};
  const auto differ = [&](const auto& property) {
    return std::ranges::any_of(shown, [&](const BenchRun* run) {
      return run->is_split() && property(*run) != property(*shown.back());
    });
  };
  const bool names_links = differ([](const BenchRun& run) { return run.link_label(); });
  for (const BenchRun* run : shown) {
    const Configuration& config = run->config;
    const BenchRun* alone = one_node_run(*run, all);
    const NodeTiming root = run->mean_token().nodes.front();
    table.rows.push_back(
        {config.nodes == 0 ? "unknown" : std::to_string(config.nodes), if_any(config.threads),
         config.devices,
         run->is_split() || config.devices.find(',') != std::string::npos ? config.split : "",
         network_title(config.network), names_links ? run->link_label() : "", if_any(config.depth),
         if_any(run->prompt.median), with_range(run->generation), speed_up_cell(*run, alone),
         if_any(root.eval_ms), if_any(root.sync_ms()),
         root.sent_bytes == 0 ? "" : run->kilobytes(root.sent_bytes),
         root.received_bytes == 0 ? "" : run->kilobytes(root.received_bytes),
         cause_cell(*run, alone)});
  }
  table.drop_empty_columns();
  return table;
}

void add_runs(const std::vector<BenchRun>& runs, Page& page) {
  const auto add = [&](Section section) {
    if (!section.blocks.empty()) page.sections.push_back(std::move(section));
  };
  const std::vector<RunGroup> groups = group_runs(runs);
  if (std::ranges::any_of(runs, &BenchRun::is_split)) page.terms = node_terms();
  if (groups.size() <= 1) {
    std::ranges::move(judge_runs(runs), std::back_inserter(page.verdict));
  } else {
    if (auto baseline = judge_baseline(runs)) page.verdict.push_back(std::move(*baseline));
    add(nodes_section(groups, runs));
  }
  for (const RunGroup& group : groups) {
    Section section = group_section(group, runs);
    if (groups.size() > 1) {
      const Conclusion conclusion = judge_group(group, runs);
      List opening{conclusion.headline};
      for (const std::string_view line : lines_in(conclusion.detail))
        opening.items.emplace_back(line);
      section.blocks.emplace(section.blocks.begin(), std::move(opening));
    }
    add(std::move(section));
  }
  for (const auto make : {roofline_section, peers_section, gpu_work_section, accuracy_section})
    add(make(runs));
}

void add_setup_sections(std::span<const ResultFile> files, std::vector<Section>& sections) {
  Table table{"",
              {"file", "engine", "model", "processors", ">cores", "kernels", ">prompt", ">steps",
               ">repeats", "first logits hash"}};
  for (const ResultFile& file : files) {
    if (file.runs.empty()) continue;
    table.rows.push_back(setup_row(file));
    if (file.document["projection"].is_object()) {
      sections.push_back(projection_section(file.document));
    }
  }
  table.drop_empty_columns();
  if (!table.rows.empty()) sections.push_back({"Set-up", {std::move(table)}});
}

}  // namespace plumb
