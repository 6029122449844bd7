#include "monitor.hpp"

#include "bindings.hpp"

namespace cellwarp::python {

void Monitor::progress(std::string_view stage, Index done, Index total) {
  const std::lock_guard lock(mutex_);
  news_.stage = stage;
  news_.done = done;
  news_.total = total;
}

void Monitor::notice(std::string_view message) {
  const std::lock_guard lock(mutex_);
  news_.notices.push_back(cli::printable(message));
}

Monitor::News Monitor::take_news() {
  const std::lock_guard lock(mutex_);
  return {news_.stage, news_.done, news_.total, std::exchange(news_.notices, {})};
}

void bind_monitor(nb::module_& module) {
  nb::class_<Monitor>(module, "Monitor")
      .def(nb::init<>())
      .def("cancel", [](Monitor& monitor) { monitor.cancelled = true; })
      .def("take_news", [](Monitor& monitor) {
        const Monitor::News news = monitor.take_news();
        return nb::make_tuple(to_str(news.stage), news.done, news.total, to_list(news.notices));
      });
}

}  // namespace cellwarp::python
