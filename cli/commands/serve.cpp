#include <fmt/core.h>

#include <cstdlib>

#include "base/json_text.h"
#include "base/strings.h"
#include "cli/commands/commands.h"
#include "cli/conversation.h"
#include "cli/listening.h"
#include "cli/media_prompt.h"
#include "cli/model_bundle.h"
#include "cluster/cluster.h"
#include "platform/file.h"
#include "platform/host.h"
#include "platform/memory.h"
#include "server/access/access.h"
#include "server/media/media_encoder.h"
#include "server/routes.h"

namespace plumb {
namespace {

constexpr uint16_t default_server_port = 8080;
constexpr uint64_t default_parallel = 8;
// Open WebUI's built-in tools alone take 5,000 to 9,000 tokens.
constexpr uint64_t default_served_context = 16384;
constexpr uint64_t spare_connections = 2048;  // Beyond those of the requests in the queue.

std::string served_name(const Options& options) {
  std::string_view name = options.model;
  while (name.size() > 1 && name.ends_with('/')) name.remove_suffix(1);
  if (options.alias) return *options.alias;
  return file_name(name.substr(0, name.find('?')));  // An address may end in a secret.
}

Result<server::ServedModel> served_model(const ModelBundle& bundle, const Options& options,
                                         Console& console) {
  Result<ChatTemplate> chat_template =
      template_for(options, bundle.tokenizer->vocabulary(), console.findings());
  if (!chat_template.ok()) {
    if (options.chat_template || options.system) return chat_template.status();
    Finding told = chat_template.finding();
    told.severity = Severity::warning;
    told.fix = "only /v1/completions will work; for chat, give --chat-template";
    console.findings().push_back(std::move(told));
    chat_template = failure(Code::bad_chat_template, "the model has no chat template that works",
                            {}, "use /v1/completions, or start the server with --chat-template");
  }
  Json::Object variables;
  if (chat_template.ok())
    variables = template_variables(options, *chat_template, console.findings());
  Findings told_at_the_load;
  const ModelConfig& config = bundle.model.config;
  const Placement settled = TRY(settle_placement(config, options.placement, {1}, told_at_the_load));
  return server::ServedModel{
      served_name(options),
      bundle.tokenizer,
      std::move(chat_template),
      options.system,
      config.vocabulary,
      settled.context,
      server::with_suggestions(options.served_sampling, bundle.tokenizer->vocabulary().sampling,
                               console.findings()),
      {{"n_embd", config.d_model},
       {"n_ctx_train", config.context},
       {"n_params", bundle.model.parameters()}},
      std::move(variables),
      options.splits_reasoning};
}

// The encoder has yet to touch its activations, so the planner cannot see that they are taken.
Options leaving_room_for(const server::EncoderNeeds& encoder, Options options) {
  PlacementRequest& request = options.placement;
  if (!encoder.gpu.empty()) request.devices.reserved_bytes[encoder.gpu] += encoder.gpu_bytes;
  const uint64_t bytes = encoder.host_bytes_for(request.sequences);
  // Without a limit, nodes that share this host divide what is available among them.
  if (const auto available = available_memory(); available && !request.cluster)
    request.memory_limit = request.memory_limit.value_or(*available + resident_memory());
  if (request.memory_limit) *request.memory_limit -= std::min(*request.memory_limit - 1, bytes);
  return options;
}

// A GPU also limits the size of one buffer, and a layer's slots share theirs.
bool is_lack_of_room(const Finding& refusal) {
  return refusal.code == Code::insufficient_memory || refusal.code == Code::limit_exceeded;
}

// Starts as many slots as fit in memory, unless the user gave a number.
Result<Engines> start_for_many(const ModelBundle& bundle,
                               const std::optional<server::EncoderNeeds>& encoder, Options options,
                               Console& console) {
  if (encoder) options = with_batch_of_at_least(encoder->batch, bundle.model.config, options);
  options.placement.reuses_prompts = true;
  options.placement.may_have_fewer_sequences = !options.parallel;
  uint64_t& sequences = options.placement.sequences;
  for (sequences = options.parallel.value_or(default_parallel);; sequences /= 2) {
    Result<Engines> engines = start_engines(
        bundle, {1}, encoder ? leaving_room_for(*encoder, options) : options, console);
    if (engines.ok() || !is_lack_of_room(engines.finding())) return engines;
    if (sequences > 1 && !options.parallel) continue;
    Finding refusal = engines.finding();
    if (encoder) {
      refusal.add_evidence("media_bytes", encoder->host_bytes_for(sequences));
      refusal.fix += "; the budget is what images or audio leave";
    }
    if (sequences == 1) return refusal;
    refusal.add_evidence("parallel", sequences);
    refusal.fix += "; or lower --parallel, since each reply has a cache of its own";
    return refusal;
  }
}

Result<server::EncoderNeeds> load_encoder(const ModelBundle& bundle, server::ServedModel& served,
                                          const Options& options, Console& console) {
  served.media = TRY(server::MediaEncoder::open(
      *bundle.projector, bundle.model.config,
      {options.placement, served.context, options.image_max_tokens}, console.findings()));
  return served.media->load(console.progress(), console.findings());
}

// A folder's own tower was not asked for, so text is served even if it does not run or fit.
Result<Engines> start_first(const ModelBundle& bundle, server::ServedModel& served,
                            const Options& options, Console& console) {
  if (!bundle.projector || options.no_mmproj) return start_for_many(bundle, {}, options, console);
  const Result<server::EncoderNeeds> encoder = load_encoder(bundle, served, options, console);
  Status fault = encoder.status();
  if (fault.ok()) {
    Result<Engines> engines = start_for_many(bundle, *encoder, options, console);
    if (engines.ok() || !is_lack_of_room(engines.finding())) return engines;
    fault = engines.status();
  }
  if (options.mmproj || fault.finding().code == Code::interrupted) return fault;
  served.media.reset();
  Engines for_text = TRY(start_for_many(bundle, {}, options, console));
  Finding told = fault.finding();
  told.severity = Severity::warning;
  told.message += "; going on without images";
  console.findings().push_back(std::move(told));
  return for_text;
}

// Without --ctx, tries a context with room for tools before the usual one. Sets it in both.
Result<Engines> start_with_context(const ModelBundle& bundle, server::ServedModel& served,
                                   Options& options, Console& console) {
  const ModelConfig& config = bundle.model.config;
  const uint64_t usual = served.context;
  const uint64_t large = fitted_context(config, std::min(config.context, default_served_context));
  if (!options.placement.context && large > usual) {
    options.placement.context = served.context = large;
    const Findings so_far = console.findings();
    Result<Engines> engines = start_first(bundle, served, options, console);
    if (engines.ok() || !is_lack_of_room(engines.finding())) return engines;
    options.placement.context = served.context = usual;
    console.findings() = so_far;
  }
  return start_first(bundle, served, options, console);
}

Result<Engines> start_again(const ModelBundle& bundle, server::MediaEncoder* encoder,
                            Options options, Console& console) {
  if (const auto old = options.placement.cluster; old && old->restart) {
    auto cluster = std::make_shared<Cluster>(*old);
    cluster->workers = TRY(old->restart());
    options.placement.cluster = std::move(cluster);
  }
  std::optional<server::EncoderNeeds> needs;
  Findings told_at_the_start;
  if (encoder != nullptr) needs = TRY(encoder->load(console.progress(), told_at_the_start));
  Engines engines = TRY(start_for_many(bundle, needs, options, console));
  log_if_possible("the model is loaded again");
  return engines;
}

Result<std::vector<std::string>> api_keys_of(const Options& options) {
  if (options.api_key) return server::parse_api_keys(*options.api_key, "--api-key");
  // Not environment_variable(), which treats an empty value as unset.
  const char* variable = std::getenv("PLUMB_API_KEY");
  if (variable != nullptr) return server::parse_api_keys(variable, "PLUMB_API_KEY");
  return std::vector<std::string>();
}

Result<server::RouteSettings> route_settings(const Address& address, const Options& options,
                                             Console& console) {
  server::RouteSettings settings;
  settings.api_keys = TRY(api_keys_of(options));
  settings.cors = TRY(server::CorsPolicy::parse(options.cors_origins));
  settings.most_requests = options.parallel.value_or(default_parallel) + options.queue;
  if (!options.quiet)
    settings.log = [](const std::string& line) { log_if_possible(printable(line)); };
  if (settings.api_keys.empty() && !address.is_loopback()) {
    console.findings().push_back(warning(Code::insecure_server,
                                         "anyone on the network can use this server",
                                         {{"address", address.text()}}));
  }
  if (settings.api_keys.empty() && settings.cors.allows_all()) {
    console.findings().push_back(warning(Code::insecure_server,
                                         "any web page that you visit can use this server", {},
                                         "give --api-key, or name the pages in --cors-origin"));
  }
  return settings;
}

}  // namespace

Status serve_command(const Options& options, Console& console) {
  const Address address = TRY(listening_address(options, "127.0.0.1", default_server_port));
  const server::RouteSettings settings = TRY(route_settings(address, options, console));
  const ModelBundle bundle = TRY(open_bundle(options, InputKind::text, console));
  server::ServedModel served = TRY(served_model(bundle, options, console));
  server::Scheduler scheduler(*bundle.tokenizer);
  server::Routes routes(settings, served, scheduler);
  const auto transport =
      TRY(server::HttpTransport::open(address, settings.most_requests + spare_connections, routes));
  Options settled = options;
  Engines engines = TRY(start_with_context(bundle, served, settled, console));
  const uint64_t at_once = engines.target->placement().sequences;

  const auto ready = [&]() -> Status {
    const std::string url = "http://" + transport->address().text();
    TRY(say_listening(url, console));
    if (options.quiet) return {};
    log_if_possible(printable(
        fmt::format("serving {} to OpenAI clients at {}/v1: {} at once, with a context of {} each",
                    served.name, url, at_once, served.context)));
    log_if_possible("sampling defaults: " + to_json_text(to_json(served.defaults)));
    return {};
  };
  return scheduler.run(
      std::move(engines), [&] { return start_again(bundle, served.media.get(), settled, console); },
      console.notifier(), ready);
}

}  // namespace plumb
