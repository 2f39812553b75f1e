# JAGS started from R, on the files that peer_jags.write leaves in the current folder. One chain on each core.
# Usage: Rscript peer_jags.R DRAWS NAME...
suppressMessages(library(rjags))
arguments <- commandArgs(TRUE)
listed <- function(file) { found <- new.env(); sys.source(file, found); as.list(found, all.names = TRUE) }
chains <- parallel::mclapply(0:1, mc.cores = 2, function(chain) {
  model <- jags.model("model.bug", listed("data.R"), listed(sprintf("start%d.R", chain)), n.adapt = 1000, quiet = TRUE)
  found <- jags.samples(model, arguments[-1], 5 * as.integer(arguments[1]), thin = 5, progress.bar = "none")
  do.call(rbind, lapply(found[arguments[-1]], function(values) matrix(values, nrow = dim(values)[1])))
})
writeBin(unlist(chains), "draws.bin")
