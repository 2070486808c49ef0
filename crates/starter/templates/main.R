# Estimates pi, to show how a task reads its input, reports progress, resumes and ends.

config <- read.csv("config.csv")
state <- if (file.exists("checkpoint.rds")) readRDS("checkpoint.rds") else list(done = 0, hits = 0)
while (state$done < config$steps) {
  set.seed(state$done)
  inside <- runif(config$points)^2 + runif(config$points)^2 < 1
  state <- list(done = state$done + 1, hits = state$hits + sum(inside))
  # BOINC may end a task at any moment, so a checkpoint replaces the last one whole.
  saveRDS(state, "checkpoint.new")
  file.rename("checkpoint.new", "checkpoint.rds")
  writeLines(format(state$done / config$steps), "progress")
}
estimate <- 4 * state$hits / config$steps / config$points
write.csv(data.frame(pi = estimate), "result.csv", row.names = FALSE)
cat("pi is about", estimate, "\n")
