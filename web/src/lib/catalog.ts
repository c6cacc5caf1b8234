import { queryOptions } from "@tanstack/react-query";
import { api } from "./api";
import type { ListedAgent, MemoryOut, ModelList, ProjectList, SkillList } from "./schemas";

export const modelsQuery = queryOptions({
  queryKey: ["models"],
  queryFn: async () => (await api.get<ModelList>("/models")).models,
});

export const agentsQuery = queryOptions({
  queryKey: ["agents"],
  queryFn: async () => (await api.get<{ agents: ListedAgent[] }>("/agents")).agents,
});

export const skillsQuery = queryOptions({
  queryKey: ["skills"],
  queryFn: () => api.get<SkillList>("/skills"),
});

export const memoryQuery = queryOptions({
  queryKey: ["memory"],
  queryFn: () => api.get<MemoryOut>("/memory"),
});

export const projectsQuery = queryOptions({
  queryKey: ["projects"],
  queryFn: async () => (await api.get<ProjectList>("/projects")).projects,
});
