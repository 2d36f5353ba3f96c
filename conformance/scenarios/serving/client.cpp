#include "conformance/scenarios/serving/client.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <httplib.h>

#include "base/json_text.h"
#include "platform/process.h"

namespace plumb {
namespace {

constexpr int timeout_seconds = 120;

void insist(bool condition, std::string_view problem, std::string_view seen = "") {
  if (!condition) throw std::runtime_error(fmt::format("{}: {}", problem, seen.substr(0, 2000)));
}

httplib::Client library_client(const ApiClient& of) {
  std::signal(SIGPIPE, [](int) {});  // Ignoring it would be handed down to the programs under test.
  httplib::Client client("127.0.0.1", of.port);
  client.set_read_timeout(timeout_seconds);
  client.set_write_timeout(timeout_seconds);
  client.set_tcp_nodelay(true);
  if (!of.key.empty()) client.set_bearer_token_auth(of.key);
  return client;
}

HttpAnswer answer_from(const httplib::Result& result) {
  insist(static_cast<bool>(result), "no answer", httplib::to_string(result.error()));
  return {result->status, result->body, {result->headers.begin(), result->headers.end()}};
}

void await_that(const ApiClient& client, const std::function<bool(const HttpAnswer&)>& holds) {
  const double deadline = monotonic_seconds() + timeout_seconds;
  for (HttpAnswer health; !holds(health = client.get("/health"));) {
    insist(monotonic_seconds() < deadline, "the server's health stays", health.body);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

}  // namespace

Json HttpAnswer::json() const {
  insist(status == 200, "not 200", body);
  record_raised_in(body);
  return must(parse_json(body, "the answer"));
}

Json::Array HttpAnswer::events() const {
  insist(status == 200 && body.ends_with("data: [DONE]\n\n"), "not a whole stream", body);
  Json::Array all;
  for (std::string_view rest = body; rest != "data: [DONE]\n\n";) {
    insist(rest.starts_with("data: "), "not an event", rest);
    const size_t end = rest.find("\n\n");
    all.push_back(must(parse_json(rest.substr(6, end - 6), "an event")));
    rest.remove_prefix(end + 2);
  }
  return all;
}

Json HttpAnswer::error(int expected_status, std::string_view finding_code) const {
  insist(status == expected_status, fmt::format("{}, not {}", status, expected_status), body);
  Json error = must(parse_json(body, "the error"))["error"];
  insist(error["message"].text() && error["type"].text() && error["code"].text() &&
             contains(body, R"("param":)") && error["finding"]["code"].text() == finding_code,
         "not the error expected", body);
  record_raised(std::string(finding_code));
  return error;
}

HttpAnswer ApiClient::get(const std::string& path) const {
  return answer_from(library_client(*this).Get(path));
}

HttpAnswer ApiClient::post(const std::string& path, const std::string& body, Coding coding) const {
  httplib::Client client = library_client(*this);
  client.set_compress(coding == Coding::gzip);
  if (coding != Coding::chunked) return answer_from(client.Post(path, body, "application/json"));
  const auto in_chunks = [&](size_t offset, httplib::DataSink& sink) {
    if (offset == body.size()) {
      sink.done();
      return true;
    }
    return sink.write(body.data() + offset, std::min(body.size() / 7 + 1, body.size() - offset));
  };
  return answer_from(client.Post(path, in_chunks, "application/json"));
}

Json ApiClient::choice(const std::string& path, const std::string& body) const {
  return post(path, body).json()["choices"].items().at(0);
}

void ApiClient::await_load(uint64_t running, uint64_t waiting) const {
  await_that(*this, [&](const HttpAnswer& health) {
    const Json load = health.json();
    return load["running"].count() == running && load["waiting"].count() == waiting;
  });
}

void ApiClient::await_health(int status) const {
  await_that(*this, [&](const HttpAnswer& health) { return health.status == status; });
}

RawClient::RawClient(int port, std::string_view bytes, const char* own_address)
    : socket_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  const sockaddr_in address{AF_INET, htons(static_cast<uint16_t>(port)), {htonl(INADDR_LOOPBACK)}};
  const timeval timeout{timeout_seconds, 0};
  ::setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
  if (own_address != nullptr) {
    const sockaddr_in own{AF_INET, 0, {::inet_addr(own_address)}};
    insist(::bind(socket_, reinterpret_cast<const sockaddr*>(&own), sizeof(own)) == 0,
           "cannot bind");
  }
  insist(::connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0,
         "cannot connect");
  send(bytes);
}

RawClient::~RawClient() { ::close(socket_); }

void RawClient::send(std::string_view bytes) const {
  insist(::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes),
         "cannot send");
}

bool RawClient::read_more() {
  char chunk[1 << 14];
  const ssize_t count = ::recv(socket_, chunk, sizeof(chunk), 0);
  insist(count >= 0, "the connection is reset or silent", received_);
  received_.append(chunk, count);
  return count != 0;
}

const std::string& RawClient::read_until(std::string_view part) {
  while (!contains(received_, part)) insist(read_more(), "closed too early", received_);
  return received_;
}

void RawClient::leave() {
  ::shutdown(socket_, SHUT_WR);
  while (read_more()) {
  }
}

HttpAnswer RawClient::last_answer() {
  while (read_more()) {
  }
  const size_t start = received_.rfind("HTTP/1.1 ");
  insist(start != std::string::npos, "no answer", received_);
  return {std::stoi(received_.substr(start + 9, 3)),
          received_.substr(received_.find("\r\n\r\n", start) + 4)};
}

std::string raw_post(std::string_view path, std::string_view body) {
  return fmt::format("POST {} HTTP/1.1\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{}", path,
                     body.size(), body);
}

std::string text_in(const Json& choice) {
  for (const Json* text :
       {&choice["text"], &choice["message"]["content"], &choice["delta"]["content"]}) {
    if (text->text()) return text_of(*text);
  }
  throw std::runtime_error("no text in " + text_of(choice));
}

std::string streamed_text(const Json::Array& events, uint64_t index) {
  std::string text;
  for (const Json& event : events) {
    for (const Json& choice : event["choices"].items()) {
      if (choice["index"].count() == index) text += text_in(choice);
    }
  }
  return text;
}

}  // namespace plumb
