#pragma once

#include "base/limits.h"
#include "cli/flag_kinds.h"

namespace plumb {

inline std::optional<double> parse_proportion(std::string_view text) {
  double part = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), part);
  const bool is_sound = error == std::errc() && end == text.end() && part >= 0 && part <= 1e15;
  return is_sound ? std::optional(part) : std::nullopt;
}

constexpr const char* placement_group = "Where it runs";

// Declares the flags that say where a model runs: threads, memory, nodes and devices.
class PlacementFlags : public FlagKinds {
 public:
  PlacementFlags(CLI::App& command, Options& options) : FlagKinds(command), options_(options) {}

  void threads() {
    count("--threads,--nthreads", options_.placement.threads, 1, limits::threads,
          "Threads (default: the cores that affinity and CPU quota allow)");
  }

  // For a sweep, threads, nodes and splits are lists. Where text is generated, --ctx may be 0.
  enum class Work : uint8_t { fixed, generation, sweep };
  void placement(Work work = Work::fixed) {
    const bool sweep = work == Work::sweep;
    const bool generates = work == Work::generation;
    PlacementRequest& request = options_.placement;
    if (sweep) {
      counts("--threads,--nthreads", options_.bench.threads, 1, limits::threads, true,
             "Threads of each node (default: the cores that affinity and CPU quota allow)");
    } else {
      threads();
    }
    const size_t first = command_.get_options().size();
    count("--batch", request.batch, 1, limits::context, "Tokens per pass (default: 512)");
    count("--ctx,--max-seq-len", request.context, generates ? 0 : 1, limits::context,
          fmt::format("Context length{} (default: the model's, at most 4096, grown to fit the job)",
                      generates ? "; 0 is all of the model's" : ""));
    precision("--precision", "fast", "exact", "exact keeps activations and cache in f32");
    precision("--buffer-float-type", "q80", "f32", "The same, in distributed-llama's words");
    choice<std::optional<CacheType>, CacheType>(
        "--cache-type", request.cache_type,
        {{"f32", CacheType::f32}, {"f16", CacheType::f16}, {"q8_0", CacheType::q8_0}},
        "Type of the KV cache");
    count("--snapshots", request.snapshots, 1, most_snapshots,
          "Points that a recurrent or sliding model can go back to, in each sequence (default: 6 "
          "to 16 in chat and serve, else 1)");
    std::vector<std::pair<std::string, std::string>> isas;
    for (const char* name : {"auto", "scalar", "avx2", "avx-vnni", "avx512", "neon-plain", "neon"})
      isas.emplace_back(name, name);
    choice("--isa", request.isa, isas, "Kernel set");
    memory_limit();
    nodes_and_devices(sweep);
    const std::vector<CLI::Option*> declared = command_.get_options();
    for (CLI::Option* option : std::span(declared).subspan(first - 1)) {
      if (!option->get_group().empty()) option->group(placement_group);
    }
    for (CLI::Option* option : std::span(declared).subspan(first)) {
      option->each([&given = options_.placement_given](const std::string&) { given = true; });
    }
  }

  void link() {
    value("--link", "LINK", "Emulate a link between --nodes: 5ms,1gbit, gigabit or wifi",
          "gigabit, wifi, or DELAY,RATE,jitter=TIME such as 5ms,1gbit",
          [&link = options_.link](const std::string& given) {
            link = LinkModel::parse(given);
            return link.has_value();
          })
        ->needs("--nodes")
        ->excludes("--workers")
        ->group(placement_group);
  }

  void worker() {
    count("--port", options_.port, 0, UINT16_MAX, "Port (default: 9998; 0 takes a free one)");
    address("--host", "ADDRESS", options_.host,
            "Address or name to listen on (default: loopback; with a key or --insecure, all)");
    security("Listen beyond loopback without a key, even the default one");
    threads();
    memory_limit();
    CLI::Option* cache =
        address("--cache", "FOLDER", options_.cache, "Keep weights there for the next start");
    size("--cache-limit", options_.cache_limit, "Most that the cache holds (default: 16G)")
        ->needs(cache);
    flag("--quiet", options_.quiet, "Print only the address and findings");
    devices("Its devices, such as vulkan:0,vulkan:1,cpu, or auto (default: cpu)");
    spellings_of_distributed_llama();
  }

  void devices(const std::string& help) {
    using vulkan::CopyPath;
    DeviceRequest& request = options_.placement.devices;
    text("--devices", "LIST", options_.devices, help);
    list("--device-memory", "SIZE,...", request.memory, "sizes such as 4G,8G",
         "Budget of every GPU, or of each device (default: what is free)", parse_byte_size);
    choice<std::optional<CopyPath>, std::optional<CopyPath>>(
        "--copy-path", request.path,
        {{"auto", std::nullopt}, {"staged", CopyPath::staged}, {"mapped", CopyPath::mapped}},
        "How data reaches a GPU; auto takes the first that is sound");
  }

 protected:
  Options& options_;

 private:
  void memory_limit() {
    size("--memory-limit", options_.placement.memory_limit,
         "Memory budget of this node (default: what is available)");
  }

  void security(const std::string& insecure_help) {
    address("--cluster-key", "FILE", options_.cluster_key,
            "The cluster's key, from plumb keygen (default: ~/.plumbline/cluster.key)");
    flag("--insecure", options_.insecure, insecure_help);
  }

  void precision(const std::string& name, const char* fast, const char* exact, const char* help) {
    const std::string list = fmt::format("{}, {}", fast, exact);
    value(name, "NAME", fmt::format("{} [{}]", help, list), "one of " + list,
          [=, &options = options_](const std::string& given) {
            const bool is_exact = lower_case(given) == exact;
            if (!is_exact && lower_case(given) != fast) return false;
            const Precision chosen = is_exact ? Precision::exact : Precision::fast;
            if (options.precision_given && options.placement.precision != chosen) {
              throw CLI::ValidationError("--precision and --buffer-float-type disagree");
            }
            options.placement.precision = chosen;
            options.precision_given = true;
            return true;
          });
  }

  void split(bool sweep) {
    const std::vector<std::pair<std::string, std::optional<Split>>> splits = {
        {"auto", std::nullopt}, {"rows", Split::rows}, {"layers", Split::layers}};
    if (!sweep) {
      choice("--split", options_.placement.split, splits,
             "How nodes share the model; auto may leave some idle");
      return;
    }
    value("--split", "NAME,...", "How nodes share the model [auto, rows, layers]",
          "some of auto, rows, layers",
          [=, &chosen = options_.bench.splits](const std::string& given) {
            chosen.clear();
            for (const std::string& name : CLI::detail::split(lower_case(given), ',')) {
              const auto found = std::ranges::find_if(
                  splits, [&](const auto& each) { return each.first == trimmed(name); });
              if (found == splits.end()) return false;
              chosen.push_back(found->second);
            }
            return true;
          });
  }

  void nodes_and_devices(bool sweep) {
    counts("--nodes", options_.node_counts, 1, limits::nodes, sweep,
           "Start N-1 workers on this machine, or use the first N-1 of --workers");
    words("--workers", options_.workers, "Running workers, as HOST:PORT")->type_name("ADDRESS");
    split(sweep);
    choice<std::optional<Replication>, std::optional<Replication>>(
        "--replicate", options_.placement.replication,
        {{"auto", std::nullopt},
         {"none", Replication::none},
         {"output", Replication::output},
         {"mixer", Replication::mixer}},
        "What every node of the rows split computes in full, to save exchanges");
    security("Do not use the default key, for workers that have none");
    real("--timeout", options_.timeout, shortest_timeout, longest_timeout,
         "Seconds of silence after which a node (default: 8) or an --engine is lost")
        ->each([&given = options_.timeout_given](const std::string&) { given = true; });
    flag("--recover", options_.recover, "Go on without a worker that is lost");
    devices("Devices to split over, such as vulkan:0,vulkan:1,cpu, or auto (default: cpu)");
    list("--tensor-split", "X,...", options_.placement.tensor_split, "proportions such as 3,1",
         "Shares of the devices or nodes (default: by speed and memory)", parse_proportion);
    flag("--cpu-moe", options_.placement.cpu_moe,
         "Keep the routed experts on the CPU, and the rest on the GPUs");
    gpu_layers();
    spellings_of_distributed_llama();
  }

  void gpu_layers() {
    value("--n-gpu-layers,--gpu-layers", "N",
          "Layers on the GPUs, with the output as one, or all or auto",
          "a number of layers, all or auto",
          [&request = options_.placement](const std::string& given) {
            const std::string word = lower_case(given);
            request.gpu_layers = word == "all" || word == "-1" ? UINT64_MAX : parse_count(word);
            request.wants_gpu = request.gpu_layers != 0U;
            return request.gpu_layers || word == "auto";
          });
  }

  // distributed-llama's flags, so that its command lines either run or get a clear error.
  void spellings_of_distributed_llama() {
    value("--gpu-index", "N", "", "an integer, or -1 for none",
          [&devices = options_.devices](const std::string& given) {
            if (given != "-1") devices = "vulkan:" + given;
            return given == "-1" || parse_count(given);
          })
        ->group("");
    value("--net-turbo", "0|1", "", "0 or 1", [](const std::string& given) {
      return given == "0" || given == "1";  // Nodes always poll briefly, and then sleep.
    })->group("");
  }
};

}  // namespace plumb
