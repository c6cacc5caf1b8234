import { queryOptions } from "@tanstack/react-query";
import { api } from "./api";
import type { AgentList, MemoryOut, ModelList, ProjectList, SkillList, UserSkillList } from "./schemas";

export const modelsQuery = queryOptions({
  queryKey: ["models"],
  queryFn: async () => (await api.get<ModelList>("/models")).models,
});

export const agentListQuery = queryOptions({
  queryKey: ["agents"],
  queryFn: () => api.get<AgentList>("/agents"),
});

export const agentsQuery = queryOptions({ ...agentListQuery, select: (list) => list.agents });

export const skillsQuery = queryOptions({
  queryKey: ["skills"],
  queryFn: () => api.get<SkillList>("/skills"),
});

export const userSkillsQuery = queryOptions({
  queryKey: ["user-skills"],
  queryFn: () => api.get<UserSkillList>("/user-skills"),
});

export const memoryQuery = queryOptions({
  queryKey: ["memory"],
  queryFn: () => api.get<MemoryOut>("/memory"),
});

export const projectsQuery = queryOptions({
  queryKey: ["projects"],
  queryFn: async () => (await api.get<ProjectList>("/projects")).projects,
});
