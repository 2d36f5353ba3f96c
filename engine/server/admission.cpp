#include "server/admission.h"

#include <algorithm>
#include <utility>

namespace plumb::server {

void Admission::Leave::operator()(const HttpExchange* exchange) const {
  const std::lock_guard lock(admission->mutex_);
  admission->inside_.erase(exchange);
  admission->freed_.notify_one();
}

Status Admission::room_status() const {
  const auto is_there = [](const HttpExchange* each) { return !each->client_has_left(); };
  if (std::cmp_less(std::ranges::count_if(inside_, is_there), most_)) return {};
  return failure(Code::server_busy, "the server's queue is full", {{"most_requests", most_}});
}

Admission::Place Admission::place_for(const HttpExchange& exchange) {
  inside_.insert(&exchange);
  return {&exchange, Leave{this}};
}

Status Admission::check_room() {
  const std::lock_guard lock(mutex_);
  return room_status();
}

Result<Admission::Place> Admission::enter(const HttpExchange& exchange) {
  const std::lock_guard lock(mutex_);
  if (exchange.client_has_left()) return client_disconnected();
  TRY(room_status());
  return place_for(exchange);
}

Result<Admission::Place> Admission::wait_to_enter(const HttpExchange& exchange) {
  std::unique_lock lock(mutex_);
  while (!exchange.client_has_left()) {
    if (inside_.size() < most_) return place_for(exchange);
    freed_.wait_for(lock, std::chrono::milliseconds(50));
  }
  return client_disconnected();
}

}  // namespace plumb::server
